import os


def matrix(always, rest):
    """What every change is tested on, and with `make test-matrix` the rest too."""
    return [*always, *rest] if os.environ.get("TEST_MATRIX") == "full" else list(always)
