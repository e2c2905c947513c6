import platform

import pytest

from frameworks import environments


@pytest.fixture
def installed():
    if platform.machine() != "x86_64":
        pytest.skip("the frameworks' wheels are pinned for x86-64")
    return environments.installed
