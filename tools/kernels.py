"""Debian's kernels, each with its headers, unpacked for a guest to boot."""

import lzma
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tools import downloads

_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")


@dataclass(frozen=True)
class Kernel:
    name: str
    suite: str
    architecture: str = "amd64"

    @property
    def machine(self) -> str:
        return {"amd64": "x86_64", "arm64": "aarch64"}[self.architecture]

    def files(self) -> Path:
        """Holds vmlinuz, `release`, the start of an initramfs, and `headers` laid out like /usr."""
        return downloads.cached(f"kernels/{self.name}", self._install)

    def _install(self, folder: Path) -> None:
        unpacked, headers = folder / "unpacked", folder / "headers"
        with downloads.Apt(self.suite, self.architecture) as apt:
            (image,) = apt.dependencies(f"linux-image-{self.architecture}")
            release = image.removeprefix("linux-image-")
            own = f"linux-headers-{release}"
            common = [name for name in apt.dependencies(own) if name.startswith("linux-headers-")]
            apt.unpack([image, "busybox-static"], unpacked)
            apt.unpack([own, *common], folder)
        (folder / "usr").rename(headers)
        if (folder / "lib").exists():
            shutil.copytree(folder / "lib", headers / "lib", symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(folder / "lib")

        (folder / "release").write_text(release)
        next(unpacked.rglob("vmlinuz-*")).rename(folder / "vmlinuz")
        modules = folder / "initramfs" / "modules"
        modules.mkdir(parents=True)
        for index, module in enumerate(_modules_in_order(unpacked)):
            (modules / f"{index:02}.ko").write_bytes(module)
        shutil.copy(next(unpacked.rglob("bin/busybox")), modules.parent)
        shutil.rmtree(unpacked)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("5.10", "bullseye"),
        Kernel("6.1", "bookworm"),
        Kernel("6.12", "trixie"),
        Kernel("6.1-arm64", "bookworm", "arm64"),
    )
}


def _modules_in_order(kernel: Path) -> list[bytes]:
    files = {p.name.partition(".")[0].replace("-", "_"): p for p in kernel.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in files and name not in ordered:
            image = files[name].read_bytes()
            image = lzma.decompress(image) if files[name].suffix == ".xz" else image
            for needed in re.findall(rb"depends=([\w,-]*)\0", image)[0].decode().split(","):
                add(needed.replace("-", "_"))
            ordered[name] = image

    for module in _MODULES:
        add(module)
    return list(ordered.values())
