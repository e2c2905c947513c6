"""Installs pinned packages for tests and benchmarks into .cache, once each."""

import asyncio
import contextlib
import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".cache"
_DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


def cached(name: str, install: Callable[[Path], object]) -> Path:
    """The folder .cache/NAME, filled by `install` unless an earlier call finished doing so."""
    folder = CACHE / name
    if (folder / ".complete").exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".complete").touch()
    return folder


def conda_forge(name: str, *specifications: str) -> Path:
    """A prefix holding these conda-forge packages and what they need."""
    import rattler

    async def install(prefix: Path) -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specifications, virtual_packages=machine)
        await rattler.install(records, prefix, cache_dir=CACHE / "conda", show_progress=False)

    return cached(name, lambda prefix: asyncio.run(install(prefix)))


def wheels(name: str, *requirements: str) -> Path:
    """A folder holding these wheels unpacked, without their dependencies."""
    pip = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    return cached(
        name,
        lambda folder: subprocess.run(
            [*pip, "--no-deps", "--target", folder, *requirements], check=True
        ),
    )


def debian(name: str, *packages: str) -> Path:
    """A folder holding these packages of the machine's distribution, unpacked and not installed."""

    def unpack(folder: Path) -> None:
        with Apt() as apt:
            apt.unpack(packages, folder)

    return cached(name, unpack)


def debian_mirror() -> str:
    """The archive that this machine takes its own packages from."""
    release = f"Release: {platform.freedesktop_os_release()['VERSION_CODENAME']}"
    targets = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)", release]
    return subprocess.check_output(targets, text=True).split()[0]


class Apt(contextlib.ExitStack):
    """apt with lists of its own: of this machine's sources, or of one suite of Debian's."""

    def __init__(self, suite: str | None = None, architecture: str | None = None) -> None:
        super().__init__()
        self._lists = lists = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (lists / "partial").mkdir()
        settings = {"APT::Sandbox::User": "root", "Dir::State::Lists": lists, "Dir::Cache": lists}
        if suite:
            sources = Path(self.enter_context(tempfile.TemporaryDirectory())) / "sources.list"
            sources.write_text(f"deb [signed-by={_DEBIAN_KEYS}] {debian_mirror()} {suite} main\n")
            settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": os.devnull}
            settings |= {"Dir::State::Status": os.devnull, "Acquire::Languages": "none"}
        if architecture:
            settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
        self._options = [f"-o{name}={value}" for name, value in settings.items()]
        # An unrelated source may fail to update. A download says if that matters.
        subprocess.run(["apt-get", "-qq", *self._options, "update"], check=False)

    def dependencies(self, package: str) -> list[str]:
        listed = subprocess.check_output(["apt-cache", *self._options, "depends", package])
        return re.findall(r"Depends: (\S+)", listed.decode())

    def unpack(self, packages: Iterable[str], folder: Path) -> None:
        download = ["apt-get", "-qq", *self._options, "download", *packages]
        subprocess.run(download, cwd=self._lists, check=True)
        for archive in self._lists.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
            archive.unlink()
