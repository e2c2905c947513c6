import re
from pathlib import Path

TESTS = Path(__file__).parent.parent


def test_every_test_that_the_page_names_exists():
    page = (TESTS.parent / "docs" / "reliability.md").read_text()
    named = re.findall(r"`(\w+/test_\w+\.py)(?:::(\w+))?`", page)
    assert named
    for file, function in named:
        assert f"def {function}" in (TESTS / file).read_text(), f"{file}::{function}"
