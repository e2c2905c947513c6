"""Processes, threads, driver files and the agent itself end at bad moments."""

import shutil
import signal
import subprocess
from collections import Counter

import pytest

from benchmarks import usage
from benchmarks.backend import Backend
from otel_cuda.sim.node import BUILT_LIBRARY
from tests.faults.figures import (
    BLOCKED,
    LAUNCHES,
    STEPS,
    WAITS,
    launches,
    of,
    spans_of,
    wait_for_exports,
)
from tests.harness.agent import Agent
from tests.harness.processes import children_of, free_port, wait_until
from tests.harness.programs import compiled, has_probe, linked_to, resume, script, wait_for_pause

LONG_WAIT = """
    gpu = Gpu()
    address_of(ctypes.CDLL("libcuda.so.1").cuStreamSynchronize)
    sys.stdin.readline()
    gpu.work(gpu.kernel("long"), 3)
    gpu.synchronize()
    pause()
"""


def test_an_agent_killed_in_a_wait_leaves_nothing_and_the_next_picks_up(
    run_agent, start, node, telemetry, tmp_path
):
    workload = start(script(LONG_WAIT + STEPS.format(5) + "    pause()"), node.environment)
    address = int(workload.stdout.readline())
    recording = tmp_path / "run.jsonl"
    flags = ["--pid", workload.pid, "--listen", f"127.0.0.1:{free_port()}", "--record", recording]
    first = run_agent(*flags).ready()
    resume(workload)
    wait_until(lambda: telemetry.total(BLOCKED) > 0, "the wait to begin")
    # However long the agents take, the wait now outlasts the first and the start of the second.
    workload.send_signal(signal.SIGSTOP)
    assert telemetry.count(WAITS) == 0
    first.process.kill()
    wait_until(lambda: not has_probe(workload.pid, address), "the probes to go", seconds=120)
    first.process.wait()

    second = run_agent(*flags).ready()
    workload.send_signal(signal.SIGCONT)
    wait_for_pause(workload)
    resume(workload)
    wait_for_pause(workload)
    workload.communicate("\n")
    second.finish()

    assert workload.returncode == 0
    assert second.messages == []
    assert telemetry.total(LAUNCHES) == node.tallies()[0].kernel_launches == 6
    # The wait that the second agent did not see begin gets no made-up span.
    assert telemetry.count(WAITS) == len(telemetry.spans) == 5
    assert len(telemetry.total_by(LAUNCHES, "service.instance.id")) == 1
    assert recording.read_text().count('"name":"cuStreamSynchronize"') == 5


def test_a_command_outlives_its_killed_agent(run_agent, node, telemetry):
    job = script(LONG_WAIT + "    print('finished')")
    agent = run_agent("--", *job, env=node.environment)
    address, (pid,) = int(agent.process.stdout.readline()), children_of(agent.pid)[-1:]
    resume(agent.process)
    wait_until(lambda: telemetry.total(BLOCKED) > 0, "the wait to begin")
    agent.process.kill()

    wait_for_pause(agent.process)
    wait_until(lambda: not has_probe(pid, address), "the probes to go", seconds=120)
    assert agent.process.communicate("\n")[0] == "finished\n"
    assert node.tallies()[0].calls["cuStreamSynchronize"] == 1


@pytest.mark.parametrize("way", ["cancel", "exit"])
def test_a_thread_that_dies_in_a_wait_stops_waiting(way, run_agent, node, telemetry, tmp_path):
    program = compiled("dying_waiter", tmp_path, "-pthread", *linked_to(node.library))
    agent = run_agent("--", program, way)
    wait_until(lambda: telemetry.history("gpu.cuda.sync.oldest.age"), "a long wait")
    resume(agent.process)
    wait_for_pause(agent.process)
    wait_for_exports(telemetry, 3)
    blocked, oldest = telemetry.total(BLOCKED), len(telemetry.history("gpu.cuda.sync.oldest.age"))
    wait_for_exports(telemetry)

    assert telemetry.total(BLOCKED) == blocked >= 1
    assert len(telemetry.history("gpu.cuda.sync.oldest.age")) == oldest
    assert telemetry.history("gpu.cuda.backpressure")[-1].value == 0
    resume(agent.process)
    agent.finish()
    assert telemetry.count(WAITS) == len(telemetry.spans) == 0


def with_pid(pid, command):
    """For a PID namespace of the test's own, in which nothing else is starting."""
    choose = f'echo {pid - 1} >/proc/sys/kernel/ns_last_pid; "$@"; exit'
    return ["sh", "-c", choose, "sh", *command]


REUSED_PID = 30_000
# Threads that take turns on one CPU spend most of their time in its run queue.
STARVED = """
    import hashlib
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    def starve():
        hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)
        waited.append(int(open("/proc/thread-self/schedstat").read().split()[1]) / 1e9)
        time.sleep(600)
    waited = []
    for _ in range(8):
        threading.Thread(target=starve, daemon=True).start()
    while len(waited) < 8:
        time.sleep(0.02)
    print(sum(waited), flush=True)
    pause()
"""


def test_a_reused_pid_inherits_nothing(node_agent, job, frozen, telemetry):
    agent = node_agent()
    announce = "    print(os.getpid(), flush=True)\n    pause()\n"
    earlier = STEPS.format(3) + "    gpu.allocate(4096); gpu.launch(gpu.kernel('old'))\n" + announce
    later = "    gpu = Gpu(1); gpu.synchronize(); gpu.launch(gpu.kernel('new'))\n" + announce
    with frozen(agent):
        first = job("first", with_pid(REUSED_PID, script(earlier)))
        assert int(first.stdout.readline()) == REUSED_PID
    wait_until(lambda: launches(telemetry), "the first process")
    # The agent sees neither the exit nor the start until both have happened.
    with frozen(agent):
        first.communicate("\n")
        second = job("second", with_pid(REUSED_PID, script(later)))
        assert int(second.stdout.readline()) == REUSED_PID
    wait_for_exports(telemetry)
    second.communicate("\n")
    agent.stop()

    kernels = "gpu.cuda.kernel.launches", "cuda.kernel.name"
    assert telemetry.total_by(*kernels, of("first")) == {"step": 3, "old": 1}
    assert telemetry.total_by(*kernels, of("second")) == {"new": 1}
    assert len(telemetry.total_by(LAUNCHES, "service.instance.id")) == 2
    assert len(telemetry.total_by(LAUNCHES, "hw.id")) == 2
    assert telemetry.history("gpu.cuda.memory.usage", of("second")) == []
    (span,) = spans_of(telemetry, "second")
    assert span.attributes["cuda.pending.launches"] == 0
    assert "cuda.kernel.name" not in span.attributes


def test_a_stranger_with_a_reused_pid_is_not_traced_or_read(
    run_agent, namespace, job, node, frozen, telemetry
):
    keeper = job("keeper", with_pid(REUSED_PID - 100, script("pause()")))
    wait_for_pause(keeper)
    chosen = job(
        "chosen", with_pid(REUSED_PID, script("    pause()" + STEPS.format(3) + "    pause()"))
    )
    wait_for_pause(chosen)
    flags = ["--library", node.library, "--pid", REUSED_PID - 100, "--pid", REUSED_PID]
    agent = run_agent(*flags, inside=namespace).ready()
    resume(chosen)
    wait_for_pause(chosen)
    wait_until(lambda: launches(telemetry), "the chosen process")
    with frozen(agent):
        chosen.communicate("\n")
        stranger = job("stranger", with_pid(REUSED_PID, script(STEPS.format(5) + STARVED)))
        starved_seconds = float(stranger.stdout.readline())
    wait_for_exports(telemetry)
    agent.stop()

    assert launches(telemetry) == {"chosen": 3}
    assert telemetry.total("gpu.cuda.host.cpu.wait.time") < starved_seconds / 2


def test_a_driver_replaced_by_renaming_is_traced_beside_the_old(node_agent, job, node, telemetry):
    agent = node_agent()
    old = job("old", script("    Gpu(); pause()" + STEPS.format(3)))
    wait_for_pause(old)
    shutil.copy(BUILT_LIBRARY, node.library.with_name("incoming")).replace(node.library)
    new = job("new", script("    Gpu(); pause()" + STEPS.format(5)))
    wait_for_pause(new)
    wait_until(lambda: agent.stderr.count("Tracing the driver") == 2, "probes on the new file")
    for process in (old, new, job("next", script(STEPS.format(7)))):
        process.communicate("\n")
        assert process.returncode == 0
    agent.stop()

    assert launches(telemetry) == {"old": 3, "new": 5, "next": 7}
    assert Counter(span.resource["service.name"] for span in telemetry.spans) == launches(telemetry)
    assert agent.messages == []


def test_a_full_disk_costs_only_the_recording(run_agent, node, telemetry):
    agent = run_agent("--record", "/dev/full", "--", *script(STEPS.format(5)), env=node.environment)
    agent.finish()

    (message,) = agent.messages
    assert "Cannot export to /dev/full: No space left on device" in message
    assert telemetry.total(LAUNCHES) == len(telemetry.spans) == 5


def test_a_recording_leaves_as_much_room_as_it_takes(
    node_agent, namespace, job, telemetry, tmp_path
):
    def inside(*command):
        return subprocess.check_output([*map(str, (*namespace.prefix, *command))], text=True)

    (disk := tmp_path / "disk").mkdir()
    inside("mount", "-t", "tmpfs", "-o", "size=256k", "none", disk)
    agent = node_agent("--record", disk / "r")
    job("busy", script(STEPS.format(1000))).wait()
    agent.wait_for("larger than the free space").stop()

    assert 0 < int(inside("stat", "-c", "%s", disk / "r")) <= 128 << 10
    assert telemetry.total(LAUNCHES) == 1000


def test_a_low_limit_on_open_files_is_named(probes, start, receiver):
    agent = Agent(start, ["--", "true"], receiver.environment, ["prlimit", "--nofile=24"])
    agent.finish(2)
    assert "ulimit -n" in agent.stderr


@pytest.mark.matrix
def test_ten_thousand_short_processes(node_agent, crowd):
    backend, count, burst = Backend(), 10_000, 200
    with backend.serving() as export:
        quick = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_METRIC_EXPORT_INTERVAL": "200"}
        agent, marks = node_agent(env=export | quick), {}
        for started in range(burst, count + 1, burst):
            crowd.add("brief", burst)
            wait_until(lambda n=started: backend.spans.total() >= n, f"{started} spans", 60)
            marks[started] = usage.resident_mib(agent.pid), usage.descriptors(agent.pid)
        wait_until(lambda: backend.total("otel-cuda", "otel_cuda.map.fill") == 0, "empty maps")
        agent.stop()

    assert backend.total("otel-cuda", "otel_cuda.losses") == 0
    assert len(backend.spans) == count
    for service, spans in backend.spans.items():
        assert (spans, backend.total(service, LAUNCHES), backend.total(service, WAITS)) == (1, 3, 1)
        assert backend.histogram_sum(service, "gpu.cuda.kernel.grid.size") == 3 * int(service)
    (early_mib, early_descriptors), (mib, descriptors) = marks[count // 2], marks[count]
    assert mib < early_mib + 10
    assert descriptors < early_descriptors + 10
    assert agent.messages == []
