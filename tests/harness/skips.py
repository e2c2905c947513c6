import os

import pytest


def lacking(reason):
    """Skips the test, but fails it in CI and in the matrix, which must leave nothing out."""
    (pytest.fail if os.environ.get("REQUIRE_PROBES") else pytest.skip)(reason)
