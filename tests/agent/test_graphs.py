"""What graphs hold, through every way of making and changing them."""

import pytest

from tests.harness.programs import resume, script, wait_for_pause
from tests.harness.tally import assert_matches_tally
from tests.harness.waits import first_finding

PRELUDE = """
import struct
gpu = Gpu()
stream = gpu.stream()
def parameters(name):
    return struct.pack("<Q7I4x32x", gpu.kernel(name), 1, 1, 1, 32, 1, 1, 0)
def any_parameters(kind, rest):
    return struct.pack("<I12x", kind) + rest
def add(graph, name):
    return gpu.create("cuGraphAddKernelNode_v2", graph, None, 0, parameters(name))
def built(*names):
    graph = gpu.create("cuGraphCreate", 0)
    return graph, *(add(graph, name) for name in names)
def captured(*names, into=None):
    if into:
        gpu.check("cuStreamBeginCaptureToGraph", stream, into, None, None, 0, 0)
    else:
        gpu.check("cuStreamBeginCapture_v2", stream, 0)
    for name in names:
        gpu.launch(gpu.kernel(name), stream=stream)
    graph = ctypes.c_uint64()
    gpu.check("cuStreamEndCapture", stream, ctypes.byref(graph))
    return graph.value
def first_node(graph, read=True):
    node = ctypes.c_uint64()
    gpu.check("cuGraphGetNodes", graph, ctypes.byref(node), ctypes.byref(ctypes.c_size_t(1)))
    if read:
        gpu.check("cuGraphKernelNodeGetParams_v2", node, ctypes.create_string_buffer(72))
    return node
def instance(graph):
    return gpu.create("cuGraphInstantiateWithFlags", graph, 0)
def run(executable, times):
    for _ in range(times):
        gpu.check("cuGraphLaunch", executable, stream)
"""
EVERY_CHANGE = """
graph = captured("a", "a", "b")
x = instance(graph)
run(x, 2)
gpu.check("cuGraphExecKernelNodeSetParams_v2", x, first_node(graph), parameters("c"))
run(x, 3)
gpu.check("cuGraphKernelNodeSetParams_v2", first_node(graph), parameters("d"))
run(x, 5)
gpu.check("cuGraphExecUpdate_v2", x, graph, None)
gpu.check("cuGraphDestroy", graph)
run(x, 7)
assert gpu.call("cuGraphLaunch", x, 0xBAD0)
gpu.check("cuGraphExecDestroy", x)

graph, e, f, g = built("e", "f", "g")
child = gpu.create("cuGraphAddChildGraphNode", graph, None, 0, captured("h", "i"))
j = gpu.create("cuGraphAddNode_v2", graph, None, None, 0, any_parameters(0, parameters("j")))
gpu.create("cuGraphAddNode", graph, None, 0, any_parameters(4, struct.pack("<Q", built("k")[0])))
gpu.check("cuGraphDestroyNode", g)
gpu.check("cuGraphNodeSetParams", e, any_parameters(0, parameters("l")))
captured("m", into=graph)
x = gpu.create("cuGraphInstantiateWithParams", graph, None)
run(x, 11)
gpu.check("cuGraphNodeSetEnabled", x, f, 0)
gpu.check("cuGraphExecChildGraphNodeSetParams", x, child, built("n", "o")[0])
gpu.check("cuGraphExecNodeSetParams", x, j, any_parameters(0, parameters("p")))
run(x, 13)
gpu.check("cuGraphNodeSetEnabled", x, f, 1)
run(x, 17)
run(instance(gpu.create("cuGraphClone", graph)), 19)
"""


def by_name(telemetry):
    return telemetry.total_by("gpu.cuda.graph.kernels", "cuda.kernel.name")


def test_kernels_are_counted_by_name_through_every_change(trace, telemetry, node):
    trace(script(PRELUDE + EVERY_CHANGE))
    tally = assert_matches_tally(telemetry, node)
    assert set(tally.graph_kernels) == set("abcdfhijklmnop")


def test_they_are_a_waits_pending_work(trace, telemetry):
    trace(script(PRELUDE + "run(instance(captured('a', 'b', 'c')), 4); gpu.synchronize(stream)"))
    attributes = telemetry.spans[-1].attributes
    assert (attributes["cuda.pending.launches"], attributes["cuda.kernel.name"]) == (12, "c")


def test_counts_go_on_across_readings_and_unloads(trace, telemetry, node):
    job = """
x = instance(captured("a", "b"))
for _ in range(8):
    run(x, 100)
    gpu.check("cuModuleUnload", gpu.create("cuModuleLoadData", b"image"))
    time.sleep(0.25)
"""
    trace(script(PRELUDE + job))
    assert by_name(telemetry) == {"a": 800, "b": 800}


def test_a_change_to_a_node_that_was_never_seen_leaves_no_guess(trace, telemetry):
    job = """
graph = captured("a", "b")
x = instance(graph)
gpu.check("cuGraphExecKernelNodeSetParams_v2", x, first_node(graph, read=False), parameters("c"))
run(x, 3)
"""
    trace(script(PRELUDE + job))
    assert by_name(telemetry) == {"unknown": 6}


@pytest.fixture
def allows_only_a(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\nworkloads:\n  - executable: '*'\n    kernels: [a]\n")
    return policy


def test_one_from_before_the_probes_is_counted_only_as_a_launch_and_is_unverified(
    start, run_agent, node, telemetry, allows_only_a
):
    job = "old = instance(captured('b')); pause(); run(instance(captured('a')), 2); run(old, 5)"
    process = start(script(PRELUDE + job), node.environment)
    wait_for_pause(process)
    agent = run_agent("--pid", process.pid, "--policy", allows_only_a).ready()
    resume(process)
    agent.finish()
    assert (telemetry.total("gpu.cuda.graph.launch.calls"), by_name(telemetry)) == (7, {"a": 2})
    assert telemetry.events[0].attributes["finding.confidence"] == "low"


def test_the_allow_list_sees_a_kernel_that_was_never_captured(trace, telemetry, allows_only_a):
    trace(script(PRELUDE + "run(instance(built('a', 'rogue')[0]), 3)"), "--policy", allows_only_a)
    finding = telemetry.events[0].attributes
    assert (finding["finding.type"], finding["cuda.kernel.name"]) == (
        "unauthorized_kernel",
        "rogue",
    )


def test_a_miner_cannot_hide_in_a_graph(run_agent, node, telemetry):
    job = """
gpu.check("cuStreamBeginCapture_v2", stream, 0)
gpu.work(gpu.kernel("search"), 0.05, stream)
graph = ctypes.c_uint64()
gpu.check("cuStreamEndCapture", stream, ctypes.byref(graph))
x = instance(graph)
while True:
    run(x, 1)
    gpu.synchronize(stream)
"""
    run_agent("--", *script(PRELUDE + job), env=node.environment)
    finding = first_finding(telemetry)
    assert (finding["finding.type"], finding["cuda.kernel.name"]) == ("crypto_mining", "search")
