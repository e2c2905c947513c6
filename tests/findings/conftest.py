import pytest

from tests.harness.skips import lacking
from tools.browser import chromium_page, chromium_path


@pytest.fixture(scope="module")
def page():
    if not chromium_path():
        lacking("needs Chromium")
    with chromium_page() as opened:
        yield opened
