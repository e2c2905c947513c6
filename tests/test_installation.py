"""The package works outside the checkout, from a wheel and from git."""

import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.harness.processes import environment

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_demo(installed, folder):
    # With nothing on the path, no compiler can be found.
    env = environment({"PATH": "", "COLUMNS": "120"})
    output = run(installed / "bin" / "otel-cuda", "demo", cwd=folder, env=env)

    assert re.search(r"Demand .* launches/s", output)
    assert re.search(
        r"^POST /generate.*\n  tokenize.*\n  prefill.*\n    cuMemcpyHtoD", output, re.M
    )
    assert "flash::flash_fwd_kernel" in output


def test_the_wheel(probes, tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "build", "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob(f"*linux_{platform.machine()}.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {f"otel_cuda/native/probes-{m}.bpf.o" for m in ("x86_64", "aarch64")} <= names
    sources = (path.relative_to(ROOT) for path in (ROOT / "bpf").rglob("*.[ch]"))
    assert {f"otel_cuda/native/{source}" for source in sources} <= names
    assert "otel_cuda/include/otel_thread_context.h" in names

    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run(*uv, "pip", "install", "--python", tmp_path / "venv" / "bin" / "python", wheel)
    check_demo(tmp_path / "venv", tmp_path)


@pytest.mark.matrix
def test_pip_install_from_git(probes, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    # Under sudo, git distrusts a checkout that belongs to the user.
    (tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")
    env = environment({"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig"})
    run(tmp_path / "venv" / "bin" / "pip", "install", f"git+file://{ROOT}", env=env)
    check_demo(tmp_path / "venv", tmp_path)
