import statistics

import pytest

from tests.harness.processes import wait_until
from tests.harness.programs import has_probe, resume, script
from tests.harness.waits import (
    HANG_SOON,
    IN_A_TRACE,
    SPAN_ID,
    back_pressure_during,
    first_finding,
    of_kind,
)

PRELUDE = """
gpu = Gpu()
kernel, stream, event = gpu.kernel("step"), gpu.stream(), gpu.create("cuEventCreate", 0)
def work(seconds, event=event):
    gpu.work(kernel, seconds, stream)
    gpu.check("cuEventRecord", event, stream)
"""


@pytest.mark.parametrize(
    ("function", "handle", "between"),
    [("cuEventQuery", "event", "pass"), ("cuStreamQuery", "stream", "time.sleep(0.001)")],
)
def test_a_loop_of_queries_is_one_wait(function, handle, between, trace, telemetry):
    job = f"""
began = time.monotonic()
for _ in range(50):
    work(0.03)
    while gpu.call("{function}", {handle}): {between}
    time.sleep(0.01)
print(time.monotonic() - began)
"""
    seconds = trace(script(PRELUDE + job), env=IN_A_TRACE)

    spans = of_kind(telemetry, "poll")
    # A virtual machine can lose its CPU unbeknown to the kernel, which splits a loop in two.
    assert 45 <= len(spans) == len(telemetry.spans) <= 75
    # The first can come before the agent has read the new process's environment.
    assert {(span.name, span.parent_id, span.failed) for span in spans[-40:]} == {
        (function, SPAN_ID, False)
    }
    # It can also find the work finished at its first query, and then has not waited for it.
    assert statistics.mode(span.attributes["cuda.pending.launches"] for span in spans) == 1
    assert back_pressure_during(telemetry, seconds) == pytest.approx(0.75, abs=0.1)
    assert telemetry.total("gpu.cuda.errors") == 0


def test_a_loop_over_several_events_is_one_wait(trace, telemetry):
    job = """
events = [gpu.create("cuEventCreate", 0) for _ in range(3)]
for each in events:
    work(0.1, each)
while any([gpu.call("cuEventQuery", each) for each in events]):
    time.sleep(0.001)
"""
    trace(script(PRELUDE + job))
    (span,) = telemetry.spans
    assert span.duration_ns / 1e9 == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(
    "between",
    [
        "time.sleep(0.1)",
        "gpu.launch(kernel); time.sleep(0.003)",
        "until = time.thread_time() + 0.005\n    while time.thread_time() < until: pass",
    ],
    ids=["a watchdog", "launching", "computing"],
)
def test_queries_between_other_things_are_no_wait(between, trace, telemetry):
    job = f"work(1)\nwhile gpu.call('cuEventQuery', event):\n    {between}"
    trace(script(PRELUDE + job))
    assert {span.attributes["cuda.sync.kind"] for span in telemetry.spans} <= {"launch"}
    # On a busy machine a launch can be slow enough to count.
    assert telemetry.total("gpu.cuda.backpressure.time") < 0.01


def test_a_loop_that_gives_up_ends_at_its_last_query(trace, telemetry):
    job = """
work(60)
until = time.monotonic() + 0.2
while time.monotonic() < until:
    gpu.call("cuEventQuery", event)
    time.sleep(0.001)
time.sleep(1.5)
"""
    trace(script(PRELUDE + job))
    assert sum(span.duration_ns for span in telemetry.spans) / 1e9 == pytest.approx(0.2, abs=0.06)
    assert back_pressure_during(telemetry, 0.2) == pytest.approx(1, abs=0.3)
    assert telemetry.history("gpu.cuda.backpressure")[-2].value == 0


def test_polling_for_ever_is_a_hang(run_agent, node, telemetry):
    job = "work(3600)\nwhile gpu.call('cuEventQuery', event): time.sleep(0.001)"
    run_agent("--", *script(PRELUDE + job), env=node.environment | HANG_SOON)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["cuda.function"]) == ("gpu_hang", "cuEventQuery")


def test_watching_a_stream_that_is_kept_busy_is_no_hang(trace, telemetry):
    job = """
def watch():
    while gpu.call("cuStreamQuery", stream): time.sleep(0.001)
work(0.5)
threading.Thread(target=watch).start()
for _ in range(90):
    work(0.1)
    time.sleep(0.1)
"""
    trace(script(PRELUDE + job), env=HANG_SOON | {"OTEL_CUDA_HANG_AFTER": "1s"})
    assert telemetry.history("gpu.cuda.sync.oldest.age")
    assert telemetry.events == []


def test_an_error_that_only_a_query_returns_is_counted(trace, telemetry):
    trace(script("assert Gpu().call('cuEventQuery', 0xBAD0) == 400"))
    (point,) = telemetry.final("gpu.cuda.errors")
    assert (point.value, point.attributes["cuda.function"]) == (1, "cuEventQuery")
    assert point.attributes["error.type"] == "CUDA_ERROR_INVALID_HANDLE"


def test_a_flood_of_queries_that_are_no_waits_loses_its_probes_for_a_while(run_agent, node):
    job = """
print(os.getpid(), flush=True)
address_of(gpu._driver.cuEventQuery)
while True:
    gpu.check("cuEventQuery", event)
"""
    agent = run_agent("--", *script(PRELUDE + job), env=node.environment)
    pid, address = (int(agent.process.stdout.readline()) for _ in range(2))
    wait_until(lambda: not has_probe(pid, address), "the probe to go")
    wait_until(lambda: has_probe(pid, address), "the probe to come back")
    wait_until(lambda: not has_probe(pid, address), "the probe to go again")


@pytest.mark.parametrize("has_polled", [False, True])
def test_a_sampled_process_loses_them_sooner_unless_it_polls(
    has_polled, run_agent, node, telemetry
):
    job = f"""
import select
print(os.getpid(), flush=True)
address_of(gpu._driver.cuEventQuery)
work(0.1)
while {has_polled} and gpu.call("cuEventQuery", event):
    pass
gpu.synchronize(stream=stream)
while not select.select([sys.stdin], [], [], 0)[0]:
    for _ in range(200):
        gpu.check("cuEventQuery", event)
    until = time.monotonic() + 0.2
    while time.monotonic() < until:
        gpu.launch(kernel)
"""
    agent = run_agent("--max-overhead", "0.5", "--", *script(PRELUDE + job), env=node.environment)
    pid, address = (int(agent.process.stdout.readline()) for _ in range(2))

    def has_lost_them():
        return not has_probe(pid, address)

    def readings():
        return len(telemetry.history("gpu.cuda.launch.estimated"))

    wait_until(lambda: has_lost_them() or (has_polled and readings() > 10), "sampling")
    assert has_lost_them() != has_polled
    resume(agent.process)
    agent.finish()
