"""Gets the probes into this kernel, leaving out what it lacks."""

import errno
import functools
import logging
import resource

from otel_cuda.bpf import bcc, libbpf, links, requirements, syscall
from otel_cuda.host import linux
from otel_cuda.model.errors import UserError

log = logging.getLogger(__name__)

_HELPER_RING_RESERVE, _HELPER_COARSE_TIME = 131, 160
_HELPER_ATTACH_COOKIE, _HELPER_TASK_REGISTERS, _HELPER_FIND_VMA = 174, 175, 180


@functools.cache
def has_attach_cookies() -> bool:
    return syscall.has_helper(syscall.PROGRAM_KPROBE, _HELPER_ATTACH_COOKIE)


def load(loader: str, multi_links: bool, obi_contexts: syscall.Map | None) -> libbpf.Loaded:
    if requirements.uses_bcc(loader):
        image = bcc.compile_probes(requirements.SOURCES)
    else:
        image = requirements.object_path().read_bytes()
    # These helpers take a task whose type the verifier knows from BTF.
    optional = {"find_inode": _HELPER_FIND_VMA, "list_registers": _HELPER_TASK_REGISTERS}
    skipped = [
        name
        for name, helper in optional.items()
        if not (
            requirements.BTF.exists() and syscall.has_helper(syscall.PROGRAM_RAW_TRACEPOINT, helper)
        )
    ]
    try:
        return libbpf.load(
            image,
            uprobe_attach_type=links.ATTACH_UPROBE_MULTI if multi_links else 0,
            skipped=skipped,
            reused={"obi_contexts": obi_contexts} if obi_contexts else {},
            constants={".rodata.cookies": bytes([has_attach_cookies()])},
        )
    except libbpf.LoadError as error:
        log.debug("libbpf said:\n%s", error.log)
        raise UserError(_explain(error)) from None
    finally:
        # libbpf has freed its copy of the kernel's types.
        linux.release_free_memory()


def _locked_memory_is_limited() -> bool:
    """Maps count as locked memory before Linux 5.11. As in libbpf, a helper of its age tells."""
    limited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] != resource.RLIM_INFINITY
    return limited and not syscall.has_helper(syscall.PROGRAM_SOCKET_FILTER, _HELPER_COARSE_TIME)


def _explain(error: OSError) -> str:
    if error.errno == errno.EPERM and syscall.is_permitted() and _locked_memory_is_limited():
        return (
            "This kernel counts the probes' maps as locked memory, and the agent may not raise its "
            "limit. Add CAP_SYS_RESOURCE, or start it with `ulimit -l unlimited`."
        )
    if error.errno == errno.EPERM:
        return requirements.explain_refusal(error)
    if error.errno == errno.EMFILE:
        return requirements.TOO_FEW_FILES
    if error.errno == errno.ENOMEM:
        return "There is no memory for the probes' maps. Raise the agent's memory limit to 256 MiB."
    if not syscall.has_helper(syscall.PROGRAM_KPROBE, _HELPER_RING_RESERVE):
        return "This kernel has no BPF ring buffers. Use Linux 5.10 or later."
    return (
        f"The kernel rejected the probes ({error.strerror}). "
        "Run again with OTEL_CUDA_LOG_LEVEL=debug and report what it prints."
    )
