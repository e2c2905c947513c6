"""The active span of an unmodified CPython, against what the application itself sees."""

import os
import subprocess

import pytest

from tests.harness.matrix import matrix
from tests.parents.interpreters import SUPPORTED, UNSUPPORTED, interpreter
from tests.parents.testimony import WORKLOADS
from tools.native import compile_host

_ALWAYS = ("debian", "3.14")
every_python = pytest.mark.parametrize("name", matrix(_ALWAYS, sorted(SUPPORTED.keys() - _ALWAYS)))
STYLES = {
    "threads",
    "short threads",
    "asyncio",
    "uvloop",
    "to_thread",
    "greenlets",
    "forked",
    "fastapi",
}
LOOKUPS = "otel_cuda.parent.lookups"
# Under emulation the full number takes as long as all of a guest's other tests together.
CONCURRENT_WAITS = 20_000 if os.environ.get("TEST_IN_GUEST") else 100_000


@every_python
@pytest.mark.parametrize("order", ["agent_first", "agent_later"])
def test_concurrent_waits_have_the_right_parent(trial, name, order):
    python = interpreter(name)
    command = [python.executable, WORKLOADS / "concurrency.py", CONCURRENT_WAITS]
    # Hundreds of busy threads would keep the agent from the CPU until its ring overflowed.
    getattr(trial, order)(["nice", "-n", "19", *command], python.environment())

    verdict = trial.verdict()
    found, missed, wrong = (each.total() for each in (verdict.found, verdict.missed, verdict.wrong))
    print(f"{name} {order}: {verdict.waits} waits, {found} found, {missed} missed, {wrong} wrong")
    assert verdict.waits >= CONCURRENT_WAITS
    assert verdict.wrong == {}
    assert found >= 0.999 * (found + missed), verdict.missed
    assert set(verdict.found) >= STYLES
    assert verdict.sources == {"cpython"}
    assert verdict.timed == found
    assert verdict.outside_parent == {}


@every_python
def test_unusual_contexts(trial, telemetry, name):
    python = interpreter(name)
    trial.agent_later([python.executable, WORKLOADS / "unusual_contexts.py"], python.environment())

    verdict = trial.verdict()
    verdict.assert_perfect("cpython")
    assert telemetry.total_by(LOOKUPS, "outcome") == {
        "found": verdict.found.total() + verdict.unsampled,
        "no_active_span": verdict.rightly_root.total(),
    }
    # A wait with an unsampled parent is counted, though it has no span.
    dropped = telemetry.total_by("otel_cuda.spans.dropped", "reason")
    assert +dropped == {"unsampled": verdict.unsampled}
    assert telemetry.count("gpu.cuda.sync.duration") == verdict.waits


@every_python
def test_garbage_gives_no_parent(trial, telemetry, node, tmp_path, name):
    python, spoiler = interpreter(name), tmp_path / "spoiler.so"
    compile_host(["-shared", "-fPIC", WORKLOADS / "spoiler.c", node.library], spoiler)
    trial.agent_later([python.executable, WORKLOADS / "garbage.py", spoiler], python.environment())

    verdict = trial.verdict()
    assert verdict.wrong == {}
    assert "intact" not in verdict.missed
    assert {"thread id", "context", "root", "span", "item 0"} <= set(verdict.missed)
    assert telemetry.total_by(LOOKUPS, "outcome")["unreadable"] > verdict.rightly_root["impostor"]


@pytest.mark.parametrize(
    "placement", [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]], ids=lambda f: f[1]
)
def test_an_interpreter_in_a_shared_library(trial, tmp_path, placement):
    python, embedder = interpreter("3.12"), tmp_path / "embedder"
    libraries = python.prefix / "lib"
    link = [libraries / "libpython3.12.so", f"-Wl,-rpath,{libraries}"]
    subprocess.run(
        ["gcc", *placement, "-s", WORKLOADS / "embedder.c", *link, "-o", embedder], check=True
    )
    environment = python.environment() | {"PYTHONHOME": python.prefix}
    trial.agent_later([embedder, WORKLOADS / "unusual_contexts.py"], environment)
    trial.verdict().assert_perfect("cpython")


@pytest.mark.parametrize(
    ("name", "described"), list(zip(UNSUPPORTED, ["older than 3.10", "free-threaded"], strict=True))
)
def test_an_unreadable_interpreter_gives_root_spans_and_one_line(trial, telemetry, name, described):
    # Each import maps more code, and so has the process inspected again.
    program = (
        "import witness; witness.pause(); import ssl, sqlite3; witness.wait(''); witness.save()"
    )
    trial.agent_later([interpreter(name).executable, "-c", program], {"PYTHONPATH": WORKLOADS})

    [message] = trial.messages
    assert described in message
    assert [span.parent_id for span in telemetry.spans] == [""]
    assert telemetry.total_by(LOOKUPS, "outcome") == {"no_source": 1}
