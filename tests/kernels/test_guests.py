"""The probes and their span parents on older kernels, each booted under qemu."""

import pytest

from tests.harness.matrix import matrix
from tests.harness.skips import lacking
from tests.kernels.preparation import prepare_selection
from tests.kernels.selection import runs_on
from tools.kernels import KERNELS
from tools.vm import Guest, NoGuest

pytestmark = pytest.mark.timeout(3000)


GUESTS = matrix([("5.10", "libbpf")], [("6.1", "libbpf"), ("6.12", "libbpf"), ("5.10", "bcc")])


@pytest.mark.parametrize(("kernel", "loader"), GUESTS)
def test_the_selection_passes(kernel, loader):
    guest = Guest(KERNELS[kernel], has_btf=loader == "libbpf")
    try:
        guest.check()
    except NoGuest as reason:
        lacking(str(reason))
    prepare_selection()
    assert guest.run_tests(*runs_on(guest)) == 0
