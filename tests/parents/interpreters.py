"""The Pythons that the workloads run on, installed under .cache/ when first asked for."""

import functools
import hashlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from rattler.exceptions import SolverError

from tests.harness.skips import lacking
from tools.downloads import cached, conda_forge

DEBIAN = Path("/usr/bin/python3")

SUPPORTED = {
    "3.10": "python ==3.10.20 *_cpython",
    "3.11": "python ==3.11.15 *_cpython",
    "3.12": "python ==3.12.13 *_cpython",
    "3.13": "python ==3.13.13 *_cp313",
    "3.14": "python ==3.14.4 *_cp314",
    "3.15": "python ==3.15.1 *_cp315",
}
UNSUPPORTED = {
    "3.9": "python ==3.9.23 *_cpython",
    "3.14t": "python ==3.14.4 *_cp314t",
}

# Whole sets of dependencies: nothing is resolved. The first is shared by every version.
PURE_PACKAGES = """
    annotated-doc==0.0.6 annotated-types==0.8.0 anyio==4.16.0 asgiref==3.12.1 click==8.5.1
    exceptiongroup==1.3.1 fastapi==0.162.5 h11==0.16.0 idna==3.22 opentelemetry-api==1.46.1
    opentelemetry-instrumentation==0.67b1 opentelemetry-instrumentation-asgi==0.67b1
    opentelemetry-instrumentation-fastapi==0.67b1 opentelemetry-sdk==1.46.1
    opentelemetry-semantic-conventions==0.67b1 opentelemetry-util-http==0.67b1 packaging==26.4
    pydantic==2.14.4 starlette==1.7.0 typing-inspection==0.4.5 typing-extensions==4.16.0
    uvicorn==0.54.0
"""
NATIVE_PACKAGES = "greenlet==3.5.6 pydantic-core==2.50.5 uvloop==0.24.0 wrapt==2.5.2"
DDTRACE_PACKAGES = "bytecode==0.19.3 ddtrace==4.18.0 ddtrace-internal==0.1.0 envier==0.6.1"


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    version: str

    @property
    def prefix(self):
        return self.executable.parent.parent

    def environment(self, *extra_packages):
        """What makes the workloads' packages importable."""
        folders = [_packages(PURE_PACKAGES, min(SUPPORTED))]
        folders += [_packages(each, self.version) for each in (NATIVE_PACKAGES, *extra_packages)]
        return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTHONNOUSERSITE": "1"}


@functools.cache
def interpreter(name):
    """A key of SUPPORTED or UNSUPPORTED, or "debian". Skips the test if it is not to be had."""
    if name == "debian":
        if not Path("/etc/debian_version").exists() or not DEBIAN.exists():
            pytest.skip("this machine has no Python from Debian")
        return Interpreter(DEBIAN, DEBIAN.resolve().name.removeprefix("python"))
    pinned = (SUPPORTED | UNSUPPORTED)[name]
    try:
        prefix = conda_forge(_folder(f"python-{name}", pinned), pinned)
    except SolverError:
        lacking(f"conda-forge does not serve {pinned} for this machine")
    return Interpreter(prefix / "bin" / "python", name)


def _packages(requirements, version):
    def install(folder):
        uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
        exactly = ["--no-deps", "--only-binary=:all:", "--python-version", version]
        subprocess.run([*uv, *exactly, "--target", folder, *requirements.split()], check=True)

    return cached(_folder(f"packages-{version}", requirements), install)


def _folder(name, pins):
    """Changing a pin changes the folder."""
    return f"interpreters/{name}-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"
