"""Write the dashboards and alert rules into the chart: `python -m tools.dashboards`."""

from tools.dashboards.files import generate

for path, text in generate().items():
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
