"""Runs tests on one kernel: `python -m tests.kernels KERNEL [--no-btf] [PYTEST ARGUMENTS]`."""

import argparse
import platform
import sys

from tests.kernels.arm64 import arm64_guest
from tests.kernels.preparation import prepare_everything, prepare_selection
from tests.kernels.selection import runs_on
from tools.kernels import KERNELS
from tools.vm import Guest, NoGuest


def main():
    parser = argparse.ArgumentParser("python -m tests.kernels", description=__doc__)
    parser.add_argument("kernel", choices=KERNELS)
    parser.add_argument("--no-btf", action="store_true", help="hide BTF, so that bcc compiles")
    parser.add_argument("--selection", action="store_true", help="only the tests that CI runs")
    options, arguments = parser.parse_known_args()
    kernel = KERNELS[options.kernel]

    if kernel.machine == "aarch64" != platform.machine():
        if options.no_btf:
            parser.error("--no-btf needs a kernel for this machine's architecture")
        guest = arm64_guest(kernel)
        return guest.run_tests(*([arguments] if arguments else runs_on(guest)))
    guest = Guest(kernel, has_btf=not options.no_btf)
    guest.check()
    if options.selection:
        prepare_selection()
        return guest.run_tests(*runs_on(guest))
    prepare_everything()
    return guest.run_tests(arguments or ["tests/agent", "tests/parents"])


try:
    sys.exit(main())
except NoGuest as reason:
    sys.exit(f"Cannot start the guest: {reason}.")
