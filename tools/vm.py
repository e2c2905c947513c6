"""Runs a command on one of Debian's kernels under qemu: `python -m tools.vm KERNEL COMMAND...`.

The guest sees this machine's files read-only, and has no network but its loopback.
"""

import argparse
import itertools
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.kernels import KERNELS, Kernel

CHECKOUT = Path(__file__).resolve().parent.parent
_MACHINES = {
    # With newer models, the guest uses vector instructions that are slow to emulate.
    "amd64": ("qemu-system-x86_64", "-cpu", "Nehalem"),
    "arm64": ("qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"),
}
_CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
# The last word is for tests that may change the whole machine.
_BOOT_OPTIONS = "quiet panic=-1 mitigations=off otel_cuda_guest"
_STATUS = "guest exit status: "
_PYTEST_OPTIONS = (
    "-pno:cacheprovider",
    "-ppytest_timeout",
    "--timeout=6000",
    "--color=no",
    "-v",
    "--tb=short",
)
_TEST_VARIABLES = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "REQUIRE_PROBES": "1",
    "TEST_IN_GUEST": "1",
    "TEST_PATIENCE": "10",
}
_INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
for mount in proc:proc sysfs:sys devtmpfs:dev tmpfs:run cgroup2:sys/fs/cgroup; do
    /busybox mount -t ${mount%:*} none /host/${mount#*:}
done
/busybox ip link set lo up
/busybox cp /busybox /job /host/run
exec /busybox switch_root /host /bin/sh /run/job
"""
# The headers appear where their packages would have put them. The kernel's symbols are hidden too,
# as they are from a container, which also halves the time that bcc takes.
_WITHOUT_BTF = """
/run/busybox mount -t tmpfs none /sys/kernel/btf
/run/busybox mount -t overlay -o lowerdir={headers}/lib:/usr/lib none /usr/lib
/run/busybox mount --bind {headers}/src /usr/src
/run/busybox mount --bind /dev/null /proc/kallsyms
"""


class NoGuest(Exception):
    """This machine cannot start the guest. The text says why."""


@dataclass(frozen=True)
class Guest:
    kernel: Kernel
    has_btf: bool = True
    """If not, the kernel's BTF is hidden and its headers are installed."""
    root: Path = Path("/")
    directory: Path = CHECKOUT
    """As the guest sees it."""
    python: str = sys.executable

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Its output goes to ours. Returns its exit status."""
        self.check()
        status = 1
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen(
                self._qemu(self._initramfs(Path(folder), self._job(command, variables))),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                errors="replace",
            ) as qemu,
        ):
            try:
                for line in qemu.stdout or ():
                    if _STATUS in line:
                        status = int(line.partition(_STATUS)[2])
                    print(line, end="", flush=True)
            finally:
                qemu.kill()
        return status

    def check(self) -> None:
        if platform.freedesktop_os_release().get("ID") != "debian":
            raise NoGuest("the guest's kernel comes from Debian's packages, and this is not Debian")
        if self.root == Path("/") and self.kernel.machine != platform.machine():
            raise NoGuest(f"this machine's programs are not built for {self.kernel.machine}")
        if not shutil.which(emulator := _MACHINES[self.kernel.architecture][0]):
            raise NoGuest(f"{emulator} is not installed")

    def _job(self, command: Sequence[str], variables: Mapping[str, str]) -> str:
        variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": "/run", **variables}
        settings = (f"{name}={value}" for name, value in variables.items())
        line = shlex.join(["env", "HOME=/run", *settings, *command])
        headers = shlex.quote(str(self.kernel.files() / "headers"))
        return (
            ("" if self.has_btf else _WITHOUT_BTF.format(headers=headers))
            + f"cd {shlex.quote(str(self.directory))} && {line} </dev/null\n"
            + f'echo "{_STATUS}$?"; /run/busybox poweroff -f\n'
        )

    def _initramfs(self, folder: Path, job: str) -> Path:
        root = shutil.copytree(self.kernel.files() / "initramfs", folder / "root")
        (root / "host").mkdir()
        (root / "job").write_text(job)
        (root / "init").write_text(_INIT)
        (root / "init").chmod(0o755)
        archive = "find . | cpio --quiet -o -H newc >../initramfs"
        subprocess.run(archive, shell=True, cwd=root, check=True)
        return folder / "initramfs"

    def _qemu(self, initramfs: Path) -> list[str]:
        console = _CONSOLES[self.kernel.architecture]
        shared = f"path={self.root},mount_tag=host,security_model=none,readonly=on,multidevs=remap"
        return [
            # Ends with this process, however that ends.
            *("setpriv", "--pdeathsig=KILL", *_MACHINES[self.kernel.architecture]),
            # Nested KVM can hang without a word, so the guest is always emulated.
            *("-accel", "tcg", "-m", "3G"),
            # While it computes, its clock counts instructions, so a busy host trips no time limit.
            *("-icount", "shift=0"),
            *("-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
            *("-kernel", str(self.kernel.files() / "vmlinuz"), "-initrd", str(initramfs)),
            *("-append", f"console={console} {_BOOT_OPTIONS}"),
            *("-virtfs", f"local,{shared}"),
        ]

    def run_tests(self, *runs: Sequence[str]) -> int:
        """One run of pytest for each list of arguments, which may begin with NAME=value words.

        Whatever the tests download must be in the cache already.
        """
        commands = []
        for words in runs:
            settings = list(itertools.takewhile(re.compile("[A-Z_]+=").match, words))
            pytest = [self.python, "-m", "pytest", *_PYTEST_OPTIONS, *words[len(settings) :]]
            commands.append(f"{shlex.join(['env', *settings, *pytest])} || failed=1")
        script = "; ".join([*commands, "exit ${failed:-0}"])
        return self.run(["sh", "-c", script], _TEST_VARIABLES)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.vm", description=__doc__)
    parser.add_argument("--no-btf", action="store_true", help="hide BTF, and install the headers")
    parser.add_argument("kernel", choices=KERNELS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    try:
        return Guest(KERNELS[options.kernel], has_btf=not options.no_btf).run(options.command, {})
    except NoGuest as reason:
        sys.exit(f"Cannot start the guest: {reason}.")


if __name__ == "__main__":
    sys.exit(main())
