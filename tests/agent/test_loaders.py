"""Choosing between libbpf and bcc. tests/kernels runs the probes that bcc compiles."""

import platform
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.agent.test_refusals import only_message, otel_cuda

HIDE_BTF = "mount -t tmpfs none /sys/kernel/btf"
HIDE_HEADERS = "{ ! test -d /lib/modules || mount -t tmpfs none /lib/modules; }"


def on_a_node_where(*changes):
    """A prefix for a command, which then sees these changes to mounts. Nothing else does."""
    return ["unshare", "-m", "sh", "-c", " && ".join([*changes, 'exec "$@"']), "sh"]


@pytest.fixture
def bcc(probes):
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True).splitlines()
    found = [line.split()[-1] for line in listed if line.split()[0] == "libbcc.so.0"]
    if not found:
        pytest.skip("the distribution's bcc is not installed")
    return Path(found[0]).resolve()


def headers(folder, release, content=""):
    (folder / "include/linux").mkdir(parents=True)
    (folder / "include/linux/kconfig.h").write_text(content)
    (folder / "include/generated").mkdir()
    (folder / "include/generated/utsrelease.h").write_text(f'#define UTS_RELEASE "{release}"\n')
    return {"BCC_KERNEL_SOURCE": folder}


def refusal(*flags, **options):
    return only_message(otel_cuda("run", *flags, "--", "true", **options))


def test_libbpf_without_btf_points_to_bcc(probes):
    message = refusal("--loader", "libbpf", prefix=on_a_node_where(HIDE_BTF))
    assert "/sys/kernel/btf/vmlinux is missing. Use --loader bcc" in message


def test_without_btf_or_headers_the_package_is_named(bcc):
    message = refusal(prefix=on_a_node_where(HIDE_BTF, HIDE_HEADERS))
    assert "This kernel has no BTF" in message
    assert f"linux-headers-{platform.release()}" in message


def test_doctor_lists_all_that_bcc_lacks(bcc):
    no_bcc = f"mount --bind /dev/null {shlex.quote(str(bcc))}"
    result = otel_cuda("doctor", prefix=on_a_node_where(HIDE_BTF, HIDE_HEADERS, no_bcc))

    failures = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert (result.returncode, failures) == (1, ["bcc", "Kernel"])
    assert "libbpfcc" in result.stdout


def test_another_kernels_headers_are_refused(bcc, tmp_path):
    message = refusal("--loader", "bcc", env=headers(tmp_path, "5.10.0-other"))
    assert f"not those of the running kernel, {platform.release()}" in message


def test_a_folder_that_holds_no_headers_is_refused(bcc, tmp_path):
    message = refusal("--loader", "bcc", env={"BCC_KERNEL_SOURCE": tmp_path})
    assert f"BCC_KERNEL_SOURCE is {tmp_path}, which has no include/linux/kconfig.h" in message


def test_the_compilers_first_error_is_passed_on(bcc, tmp_path):
    env = headers(tmp_path, platform.release(), "#error damaged headers")
    message = refusal("--loader", "bcc", env=env | {"OTEL_CUDA_LOG_LEVEL": "warning"})
    assert f"bcc cannot compile the probes against {tmp_path}: damaged headers." in message


def test_a_low_limit_on_locked_memory_matters_only_before_5_11(probes):
    limited = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-sys_resource"]
    result = otel_cuda("run", "--", "true", prefix=limited)
    if platform.release().startswith("5.10."):
        assert "Add CAP_SYS_RESOURCE" in only_message(result)
    else:
        assert result.returncode == 0, result.stderr
