"""The frameworks' own Python environments, under .cache. `python -m frameworks.environments`
installs them, and with `lock` pins them afresh."""

import hashlib
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from frameworks import stand_ins
from otel_cuda.sim.node import SimulatedNode
from tools.downloads import cached

NAMES = ("pytorch", "vllm")
_REQUIREMENTS = Path(__file__).with_name("requirements")
_UV = [sys.executable, "-m", "uv", "--quiet"]
# NVIDIA's libraries, and kernel compilers that only a real GPU calls for.
_LEFT_OUT = re.compile(
    r"nvidia-(?!ml-py)|cuda-t|nccl|flashinfer|humming|pynvvideo|quack|tilelang|tokenspeed|"
    r"torchcodec|z3-"
)
# Threads a nanosecond, at which a kernel over a tensor takes about as long as on an A100.
_SPEED = 32
# Moving whole tensors would take host time that a GPU does not ask for.
_LARGEST_MOVE = 1 << 16


@dataclass(frozen=True)
class Environment:
    python: Path
    stand_ins: Path

    def variables(self, node: SimulatedNode) -> dict[str, str]:
        """What makes this Python run on the node's simulated devices."""
        return node.environment | {
            "LD_LIBRARY_PATH": f"{self.stand_ins}:{node.environment['LD_LIBRARY_PATH']}",
            "TRITON_LIBCUDA_PATH": str(node.library.parent),
            "CUDA_SIM_SPEED": str(_SPEED),
            "CUDA_SIM_LARGEST_MOVE": str(_LARGEST_MOVE),
        }


def installed(name: str) -> Environment:
    lock = _REQUIREMENTS / f"{name}.lock"

    def install(folder: Path) -> None:
        subprocess.run([*_UV, "venv", "--python", sys.executable, folder], check=True)
        into = ["--python", str(folder / "bin" / "python"), "--no-deps"]
        subprocess.run([*_UV, "pip", "install", *into, "--requirement", lock], check=True)

    prefix = cached(f"frameworks/{name}-{_digest(lock)}", install)
    (packages,) = prefix.glob("lib/python*/site-packages")
    sources = _digest(lock, *sorted(stand_ins.SOURCES.glob("*.*")))
    built = cached(f"frameworks/{name}-stand-ins-{sources}", lambda f: stand_ins.build(packages, f))
    return Environment(prefix / "bin" / "python", built)


def _digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def _lock(name: str) -> None:
    bare = ["--no-header", "--no-annotate", "--python-version", "3.11"]
    command = [*_UV, "pip", "compile", *bare, str(_REQUIREMENTS / f"{name}.in")]
    pins = subprocess.check_output(command, text=True).splitlines(keepends=True)
    kept = "".join(pin for pin in pins if not _LEFT_OUT.match(pin))
    (_REQUIREMENTS / f"{name}.lock").write_text(kept)


if __name__ == "__main__":
    for each in NAMES:
        _lock(each) if sys.argv[1:] == ["lock"] else installed(each)
