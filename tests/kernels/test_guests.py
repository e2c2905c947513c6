"""The probes and their span parents on older kernels, each booted under qemu."""

import pytest

from tests.kernels.preparation import prepare_selection
from tests.kernels.selection import runs_on
from tools.kernels import KERNELS
from tools.vm import Guest, NoGuest

pytestmark = pytest.mark.timeout(3000)


def passes(guest):
    try:
        guest.check()
    except NoGuest as reason:
        pytest.skip(str(reason))
    prepare_selection()
    return guest.run_tests(*runs_on(guest)) == 0


@pytest.mark.parametrize("kernel", ["5.10", "6.1", "6.12"])
def test_with_libbpf(kernel):
    assert passes(Guest(KERNELS[kernel]))


def test_with_bcc_where_there_is_no_btf():
    assert passes(Guest(KERNELS["5.10"], has_btf=False))
