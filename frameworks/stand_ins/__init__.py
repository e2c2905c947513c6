"""Builds a stand-in for each of NVIDIA's libraries that a framework's wheels link.

NVIDIA's runtime needs private tables of the real driver. The frameworks use only public functions,
so the stand-ins put those on the driver's public ones.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

from otel_cuda.sim.node import BUILT_LIBRARY
from tools import downloads

SOURCES = Path(__file__).parent
# Of the CUDA release that the wheels were built with.
_HEADERS = ("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88")
_PACKAGES = ("torch/lib", "torchvision", "vllm")
_WRITTEN = {
    "libcudart": "runtime_*.c",
    "libcublas": "cublas.c",
    "libcublasLt": "cublas_lt.c",
    "libnccl": "nccl.c",
}
# For the symbols whose version does not name their library.
_HOMES = {
    "nccl": "libnccl",
    "nvshmem": "libnvshmem_host",
    "cusparseLt": "libcusparseLt",
    "cuFile": "libcufile",
}
# The functions that are not written out do nothing. These would lose work, so they fail instead.
_FAILING = {
    r"cuda[A-Z]": 801,
    r"cublas\w*gem[mv]": 15,
    r"nccl(?!Group|Comm(Abort|Destroy|Finalize|Register|Deregister))": 5,
}


def build(site_packages: Path, output: Path) -> None:
    headers = downloads.wheels("cuda-headers", *_HEADERS) / "nvidia" / "cu13" / "include"
    users = [file for name in _PACKAGES for file in (site_packages / name).rglob("*.so")]
    for library, symbols in _imports(users).items():
        stubs, script = output / "stubs.c", output / "version"
        stubs.write_text("".join(map(_stub, symbols)))
        version = next(filter(None, symbols.values()), "UNVERSIONED")
        script.write_text(f"{version} {{ global: *; }};")
        written = SOURCES.glob(_WRITTEN.get(library.partition(".")[0], "none"))
        flags = ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-isystem", str(headers)]
        # Calls within a stand-in are its own affair, and go to no other library's twin.
        flags += ["-Wl,-Bsymbolic", f"-Wl,-soname,{library}", f"-Wl,--version-script={script}"]
        inputs: list[str | Path] = [stubs, *written, "-Wl,--as-needed", BUILT_LIBRARY]
        subprocess.run(["cc", *flags, *inputs, "-o", output / library], check=True)


def _imports(users: list[Path]) -> dict[str, dict[str, str]]:
    """By library: the symbols that are wanted of it, with their versions."""
    dynamic = subprocess.check_output(["readelf", "--dynamic", *users], text=True)
    # Wheels bring those whose names have a hash.
    needed = set(re.findall(r"\[(lib(?:cu|nv|nccl)\w*\.so\.\d+)\]", dynamic)) - {BUILT_LIBRARY.name}
    by_stem = {library.partition(".")[0]: library for library in needed}
    imports: defaultdict[str, dict[str, str]] = defaultdict(dict, {name: {} for name in needed})
    listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *users], text=True)
    for name, version in re.findall(r" U (\w+)@?(\S*)", listing):
        stem = next((home for prefix, home in _HOMES.items() if name.startswith(prefix)), "")
        if library := version if version in needed else by_stem.get(stem):
            imports[library][name] = version
    return imports


def _stub(name: str) -> str:
    result = next((code for pattern, code in _FAILING.items() if re.match(pattern, name)), 0)
    return f"__attribute__((weak)) int {name}(void) {{ return {result}; }}\n"
