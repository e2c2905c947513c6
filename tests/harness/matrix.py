import pytest


def matrix(always, rest):
    """What every change is tested on, and what is left to `make test-matrix`."""
    rows = (each if isinstance(each, tuple) else (each,) for each in rest)
    return [*always, *(pytest.param(*row, marks=pytest.mark.matrix) for row in rows)]
