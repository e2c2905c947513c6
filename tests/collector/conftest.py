import pytest


def pytest_itemcollected(item):
    # On a new machine, whichever test comes first waits for the Go programs to be built.
    item.add_marker(pytest.mark.timeout(1200))
