"""What a guest cannot do for itself, with no network and nowhere to write."""

import compileall
import contextlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels.selection import ON_ONE_KERNEL, UNDER_ONE_AGENT, WITH_THEIR_OWN_AGENTS
from tests.parents.interpreters import DDTRACE_PACKAGES, SUPPORTED, UNSUPPORTED, interpreter
from tools import nvidia
from tools.vm import CHECKOUT


def prepare_selection():
    nvidia.runtime(13)
    packages = interpreter("debian").environment()["PYTHONPATH"].split(os.pathsep)[0]
    # Emulated, compiling a module takes longer than the tests that import it.
    for folder in (Path(packages, "opentelemetry"), CHECKOUT / "otel_cuda", CHECKOUT / "tools"):
        compileall.compile_dir(folder, quiet=1)
    chosen = itertools.chain(UNDER_ONE_AGENT, WITH_THEIR_OWN_AGENTS, *ON_ONE_KERNEL.values())
    files = {test.partition("::")[0] for test in chosen if test.startswith("tests/")}
    collect = [sys.executable, "-m", "pytest", "--collect-only", *sorted(files)]
    variables = os.environ | {"TEST_ONE_AGENT": "1", "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(collect, cwd=CHECKOUT, env=variables, stdout=subprocess.DEVNULL, check=True)


def prepare_everything():
    prepare_selection()
    for version in nvidia.DRIVERS:
        nvidia.driver(version)
    for version in nvidia.RUNTIMES:
        nvidia.runtime(version)
    for name in SUPPORTED | UNSUPPORTED:
        with contextlib.suppress(pytest.skip.Exception, pytest.fail.Exception):
            if (python := interpreter(name)).version in SUPPORTED:
                python.environment(*[DDTRACE_PACKAGES] * (name == "3.12"))


if __name__ == "__main__":
    prepare_selection()
