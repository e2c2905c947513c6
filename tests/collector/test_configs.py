import subprocess

import pytest
import yaml

from tests.collector.servers import CONFIGS
from tests.harness.processes import environment
from tools import go_programs

PIPELINES = sorted(path.name for path in CONFIGS.glob("*.yaml") if path != go_programs.MANIFEST)


def validate(*sources, **variables):
    command = [go_programs.collector(), "validate", *(f"--config={each}" for each in sources)]
    env = environment({"GATEWAY_TOKEN": "for-validation"}, variables)
    return subprocess.run(command, cwd=CONFIGS, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("name", PIPELINES)
def test_the_collector_validates(name):
    done = validate(name)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", [name for name in PIPELINES if name != "embedded.yaml"])
def test_pipelines_without_the_receiver_use_only_stock_components(name):
    manifest = yaml.safe_load(go_programs.MANIFEST.read_text())
    modules = [each["gomod"] for kind in manifest if kind != "dist" for each in manifest[kind]]
    stock = ("go.opentelemetry.io/collector/", "github.com/open-telemetry/")
    assert [m.split()[0] for m in modules if not m.startswith(stock)] == ["otel-cuda/cudareceiver"]
    assert set(yaml.safe_load((CONFIGS / name).read_text())["receivers"]) == {"otlp"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("max_spans_per_second: 5", "invalid keys: max_spans_per_second"),
        ("shutdown_timeout: 5", "give a time with its unit"),
        ("settings::otel::OTEL_EXPORTER_OTLP_ENDPOINT: x", "use the Collector's pipelines"),
    ],
)
def test_validation_names_a_mistake_in_the_receivers_section(mistake, message):
    done = validate("embedded.yaml", f"yaml:receivers::cuda::{mistake}")
    assert done.returncode == 1 and message in done.stderr


def test_the_gateway_needs_its_token():
    done = validate("gateway.yaml", GATEWAY_TOKEN="")
    assert done.returncode == 1 and "token" in done.stderr
