"""A Debian root for arm64 with a copy of this checkout in it, built with no arm64 code run."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools import downloads
from tools.vm import CHECKOUT, Guest

_DIRECTORY = Path("/checkout")
_PYTHON = "3.11"
_PACKAGES = """
    base-files binutils coreutils dash gcc libbpf1 libc6-dev mount python3 util-linux
"""
_FOR_TESTS = ["pytest", "pytest-timeout", "py-rattler", "pycparser"]
_ENTRY_POINT = f"""#!{_DIRECTORY}/.venv/bin/python
from otel_cuda.__main__ import main
main()
"""
_BUILD = "from tools.native import build; build(machine='aarch64')"


def arm64_guest(kernel):
    root = downloads.cached(f"root-{kernel.suite}-arm64", lambda root: _bootstrap(root, kernel))
    copy = root / _DIRECTORY.name
    for part in ("bpf", "otel_cuda", "tests", "tools"):
        shutil.rmtree(copy / part, ignore_errors=True)
        shutil.copytree(CHECKOUT / part, copy / part)
    shutil.copy(CHECKOUT / "pyproject.toml", copy)

    # Whatever is installed into the copy from here on is for arm64.
    (copy / "uv.toml").write_text('[pip]\npython-platform = "aarch64-manylinux_2_36"\n')
    variables = os.environ | {"UV_CONFIG_FILE": str(copy / "uv.toml")}
    for arguments in (["-c", _BUILD], ["-m", "tests.kernels.preparation"]):
        subprocess.run([sys.executable, *arguments], cwd=copy, env=variables, check=True)
    _make_environment(copy / ".venv", variables)
    return Guest(kernel, root=root, directory=_DIRECTORY, python=f"{_DIRECTORY}/.venv/bin/python")


def _bootstrap(root, kernel):
    options = ["--variant=extract", "--architectures=arm64", "--skip=check/qemu", "--quiet"]
    options.append(f"--include={','.join(_PACKAGES.split())}")
    mirror = downloads.debian_mirror()
    subprocess.run(["mmdebstrap", *options, kernel.suite, root, mirror], check=True)
    # No package's installation script has run.
    (root / "usr/bin/cc").symlink_to("gcc")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    compileall.compile_dir(root / f"usr/lib/python{_PYTHON}", quiet=2)


def _make_environment(venv, variables):
    packages = venv / "lib" / f"python{_PYTHON}" / "site-packages"
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode"]
    install += ["--python", sys.executable, "--python-version", _PYTHON, "--target", packages]
    wanted = ["-r", "pyproject.toml", *_FOR_TESTS, "--constraints", "requirements.lock"]
    subprocess.run([*install, *wanted], cwd=CHECKOUT, env=variables, check=True)
    (packages / "checkout.pth").write_text(str(_DIRECTORY))
    for metadata in Path(sys.prefix).glob("lib/*/site-packages/otel_cuda-*.dist-info"):
        shutil.copytree(metadata, packages / metadata.name, dirs_exist_ok=True)

    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    shutil.rmtree(venv / "bin", ignore_errors=True)
    (venv / "bin").mkdir()
    (venv / "bin" / "python").symlink_to("/usr/bin/python3")
    (venv / "bin" / "otel-cuda").write_text(_ENTRY_POINT)
    (venv / "bin" / "otel-cuda").chmod(0o755)
