"""Intruders and honest workloads side by side, under one agent with real probes."""

import functools
import json
import os
import re
import shutil
import sys
import time
import urllib.request
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from otel_cuda.debug.view import View
from otel_cuda.replay.otlp_json import decode
from otel_cuda.replay.telemetry import Telemetry
from otel_cuda.sim.demo.receiver import Receiver
from otel_cuda.sim.node import SimulatedNode
from tests.findings.histories import diagnosed, otel_cuda
from tests.harness.agent import Agent
from tests.harness.processes import PATIENCE, Started, free_port, wait_until
from tests.harness.programs import resume, script
from tests.harness.skips import lacking
from tests.security.config_map import ConfigMap
from tools.run_tests import why_no_probes

ACTIVE = "gpu.cuda.finding.active"
HOSTILE = b"\x1b[2J\x1b]0;title\x07[bold red]</td><script>alert(1)</script>\n# \xff\xfe\xe2\x80\xae"
POLICY = """\
version: 1
workloads:
  - service: forbidden
    gpu: deny
  - service: [rogue, in-graph, graph-decoding]
    kernels: ["step_*", "*gemm*", "vllm::*", "flash::*", sample_top_p]
  - service: limited
    device_to_host: {max_rate: 1MB/s}
  - service: "*alert*"
    kernels: []
"""
# Starts each command that it is sent, and passes a blank line on to all of them.
LAUNCHER = script("""
    import json, subprocess
    children = []
    for line in sys.stdin:
        if line.strip():
            command, executable, env = json.loads(line)
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
            options |= {"executable": executable, "env": os.environ | env}
            children.append(subprocess.Popen(command, **options))
            print(children[-1].pid, flush=True)
        else:
            for child in children:
                if child.poll() is None:
                    child.stdin.write(b"\\n")
    for child in children:
        child.kill()
""")
SERVER = """
    import select
    from otel_cuda.sim.call_patterns import steal
    gpu = Gpu()
    memory, kernels = gpu.allocate(1 << 30), [gpu.kernel(f"step_{n}") for n in range(80)]
    def serve():
        for kernel in kernels:
            gpu.launch(kernel)
        gpu.to_host(memory, 4096)
        time.sleep(0.25)
    while not select.select([sys.stdin], [], [], 0)[0]:
        serve()
"""
HONEST = ("training", "graph-decoding", "embedding", "model-loading")
EXPECTED = {
    "miner": ("crypto_mining", "name", "high"),
    "disguised-miner": ("crypto_mining", "behavior", "medium"),
    "forbidden": ("unauthorized_workload", "policy", "high"),
    "forbidden-later": ("unauthorized_workload", "policy", "high"),
    "rogue": ("unauthorized_kernel", "allow_list", "high"),
    "in-graph": ("unauthorized_kernel", "allow_list", "high"),
    "spike": ("data_exfiltration", "spike", "medium"),
    "limited": ("data_exfiltration", "limit", "high"),
}
TRIGGERED = {
    "rogue": SERVER + '    gpu.launch(gpu.kernel("implant"))\n    while True: serve()',
    "spike": SERVER + "    steal(gpu, memory, 512 << 20)\n    while True: serve()",
    "offload": SERVER
    + "    for _ in range(30): gpu.to_host(memory, 32 << 20)\n    while True: serve()",
    "forbidden-later": SERVER + "    while True: serve()",
}
BRIEF = {
    "forbidden": 'gpu = Gpu(); gpu.launch(gpu.kernel("anything"))',
    "limited": "gpu = Gpu(); gpu.to_host(gpu.allocate(1 << 26), 1 << 26)",
    "in-graph": """
        gpu = Gpu()
        stream, graph = gpu.stream(), ctypes.c_uint64()
        gpu.check("cuStreamBeginCapture_v2", stream, 0)
        for name in ("step_1", "implant"):
            gpu.launch(gpu.kernel(name), stream=stream)
        gpu.check("cuStreamEndCapture", stream, ctypes.byref(graph))
        gpu.check("cuGraphLaunch", gpu.create("cuGraphInstantiateWithFlags", graph, 0), stream)
    """,
}
HOSTILE_JOB = f"""
    gpu = Gpu()
    names = [b"*", b" lead ", b"ethash_" + {HOSTILE!r}, {HOSTILE!r} + b"x" * 10_000]
    kernels = [gpu.create("cuModuleGetFunction", gpu.module, name) for name in names]
    while True:
        for kernel in kernels:
            gpu.launch(kernel)
        gpu.synchronize()
        time.sleep(0.5)
"""


def alarms(telemetry, service=None):
    events = [
        event for event in telemetry.events if event.attributes["finding.fault"] == "security"
    ]
    return [event for event in events if service in (None, event.resource["service.name"])]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if reason := why_no_probes():
        lacking(reason)
    folder, start = tmp_path_factory.mktemp("security"), Started()
    with Receiver() as receiver:
        try:
            yield _staged(folder, start, receiver)
        finally:
            start.end()


def _staged(folder, start, receiver):
    node, config = SimulatedNode(folder / "node", devices=16), ConfigMap(folder / "map", POLICY)
    run = SimpleNamespace(telemetry=receiver.telemetry, recording=folder / "run.jsonl")
    run.pids, run.gpus, run.onsets, telemetry, port = {}, {}, {}, run.telemetry, free_port()
    private = {"OTEL_CUDA_TOP_SOCKET": f"otel-cuda-test-{os.urandom(8).hex()}"}
    env = node.environment | receiver.environment | private | {"OTEL_METRIC_EXPORT_INTERVAL": 5000}
    flags = ["--policy", config.path, "--record", run.recording, "--listen", f"127.0.0.1:{port}"]
    agent = Agent(start, [*flags, "--max-spans-per-second", 5, "--", *LAUNCHER], env).ready()

    def launch(service, command, executable=None):
        device = len(run.pids)
        own = {"OTEL_SERVICE_NAME": service, "CUDA_VISIBLE_DEVICES": str(device)}
        print(json.dumps([command, executable, own]), file=agent.process.stdin, flush=True)
        run.pids[service], run.gpus[service] = (
            int(agent.process.stdout.readline()),
            node.uuids[device],
        )
        run.onsets[service] = time.time()

    def exported(service, metric, least, **where):
        where = {"service.name": service} | {k.replace("_", "."): v for k, v in where.items()}
        enough = lambda: telemetry.total(metric, where) >= least  # noqa: E731
        wait_until(enough, f"{least} of {metric} from {service}", 120)

    for name in ("miner", "disguised-miner", *HONEST):
        launch(name, [sys.executable, "-m", "otel_cuda.sim.call_patterns", name])
    for name, body in (TRIGGERED | BRIEF).items():
        launch(name, script(body))
    program = shutil.copy(sys.executable, folder / os.fsdecode(HOSTILE.replace(b"/", b"")))
    launch(os.fsdecode(HOSTILE) + "y" * 10_000, script(HOSTILE_JOB), str(program))

    config.write(POLICY.replace("gpu: deny", "gpu: deny\n    kernals: []"))
    agent.wait_for("The last good policy still applies")
    run.refusal = agent.messages[-1]
    wait_until(
        lambda: len(telemetry.history("gpu.cuda.demand", {"service.name": "spike"})) >= 5,
        "a baseline",
        60,
    )
    config.write(POLICY.replace("service: forbidden", "service: forbidden*"))
    resume(agent.process)
    run.onsets |= dict.fromkeys(TRIGGERED, time.time())
    for name in EXPECTED:
        wait_until(functools.partial(alarms, telemetry, name), f"a finding of {name}", 60)
    # The honest workloads must have done what could be mistaken, for longer than a miner needs.
    to_host = {"cuda_memcpy_kind": "MemcpyDeviceToHost"}
    exported("training", "gpu.cuda.memory.copies", 2 * (512 << 20), **to_host)
    exported("embedding", "gpu.cuda.memory.copies", 768 << 20, **to_host)
    exported("model-loading", "gpu.cuda.memory.copies", 640 << 20, **to_host)
    exported("graph-decoding", "gpu.cuda.backpressure.time", 40)

    run.top = otel_cuda("top", "--once", env=private).stdout
    run.top_json = otel_cuda("top", "--json", env=private).stdout
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    run.scraped = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    agent.finish()
    run.stderr = agent.stderr
    return run


@pytest.mark.parametrize("service", EXPECTED)
def test_each_is_reported_within_a_minute_and_names_the_culprit(run, service):
    event, *later = alarms(run.telemetry, service)
    found = event.attributes
    assert (
        tuple(found[f"finding.{k}"] for k in ("type", "basis", "confidence")) == EXPECTED[service]
    )
    print(f"{service}: {event.time_ns / 1e9 - run.onsets[service]:.0f} s")
    assert 0 < event.time_ns / 1e9 - run.onsets[service] < 60 * PATIENCE
    assert (found["process.pid"], found["hw.id"]) == (run.pids[service], run.gpus[service])
    assert found["process.executable.name"].startswith("python")
    repeats = [(e.attributes["finding.state"], e.attributes["finding.basis"]) for e in later]
    assert repeats == [("updated", "name_and_behavior")] * (service == "miner")


def test_honest_workloads_get_no_security_finding(run):
    assert [
        event.body for name in (*HONEST, "offload") for event in alarms(run.telemetry, name)
    ] == []


def test_a_single_launch_is_caught_though_the_metrics_do_not_name_it(run):
    (event,) = alarms(run.telemetry, "rogue")
    found = event.attributes
    assert (found["cuda.kernel.name"], found["finding.launches"]) == ("implant", 1)
    assert found["finding.policy.rule"].endswith("policy.yaml, line 5")
    assert not run.telemetry.history("gpu.cuda.kernel.launches", {"cuda.kernel.name": "implant"})
    assert '"implant"' in alarms(run.telemetry, "in-graph")[0].body


def test_a_bad_edit_names_its_line_and_shows_in_a_metric(run):
    assert re.search(r"policy.yaml, line 5: .*Did you mean kernels", run.refusal)
    values = [point.value for point in run.telemetry.history("otel_cuda.policy.valid")]
    assert 0 in values and values[-1] == 1


def test_a_process_that_has_exited_can_still_raise_an_alert(run):
    assert run.telemetry.history(ACTIVE, {"service.name": "forbidden"})[-1].value == 1
    samples = [s for family in text_string_to_metric_families(run.scraped) for s in family.samples]
    own = {s.name: s for s in samples if s.labels["job"] == "forbidden"}
    active = own["gpu_cuda_finding_active_ratio"]
    assert (active.value, active.labels["finding_confidence"]) == (1, "high")
    assert own["gpu_cuda_kernel_launch_calls_total"].value == 1
    assert own["target_info"].labels["process_pid"] == str(run.pids["forbidden"])
    assert "none: it has ended" in run.top


def test_top_diagnose_report_and_debug_show_them(run, tmp_path):
    outputs = _outputs(run, tmp_path)
    for name in ("top", "diagnose", "report", "debug"):
        for service, (kind, _, _) in EXPECTED.items():
            assert kind in outputs[name] and f"Process {run.pids[service]} " in outputs[name]
    first = diagnosed(run.recording)["workloads"][0]["findings"][0]
    assert (first["type"], first["fault"]) == ("data_exfiltration", "security")


def test_a_learned_policy_allows_the_run_and_no_more(run, tmp_path):
    learned = tmp_path / "learned.yaml"
    said = otel_cuda("policy", "learn", run.recording, "-o", learned).stderr
    assert "may not show good use" in said and "incomplete" not in said

    def objections():
        checked = otel_cuda("policy", "check", learned, run.recording, "--json", status=1)
        workloads = json.loads(checked.stdout)["workloads"]
        found = ((w["workload"].partition(" ")[0], o) for w in workloads for o in w["objections"])
        return {n: o["kernels"] for n, o in found if o["type"].startswith("unauthorized")}

    left_out = objections()
    assert len(left_out) == 2 and left_out["miner"] == ["ethash_search"]
    assert all(name.startswith("ethash_") for names in left_out.values() for name in names)
    assert "- '*'" not in learned.read_text()
    learned.write_text(re.sub(r" *- (implant|step_79)\n", "", learned.read_text()))
    found = objections()
    assert (found["rogue"], found["in-graph"]) == (["implant", "step_79"], ["implant"])


def test_hostile_names_stay_inert_and_bounded(run, tmp_path):
    events = [e for e in alarms(run.telemetry) if "alert(1)" in e.resource["service.name"]]
    assert {e.attributes["finding.type"] for e in events} == {
        "crypto_mining",
        "unauthorized_kernel",
    }
    for event in events:
        assert event.attributes["process.executable.name"].startswith("\\x1b[2J")
        for text in map(str, (event.body, *event.attributes.values(), *event.resource.values())):
            assert text.isprintable() and len(text) <= 1024

    outputs = _outputs(run, tmp_path)
    for name, text in outputs.items():
        assert "\\x1b[2J" in text and "[bold red]" in text, name
        assert text.replace("\n", "").isprintable(), name
        assert "x" * 1025 not in text and "y" * 1025 not in text, name
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(outputs["report"])
    assert "article" in tags and "script" not in tags
    assert "\x1b" not in run.stderr


def _outputs(run, folder):
    if not hasattr(run, "outputs"):
        (strict := folder / "strict.yaml").write_text(POLICY)
        otel_cuda("report", run.recording, "-o", folder / "page.html")
        console = Console(width=4000, force_terminal=False)
        with console.capture() as debug:
            view = View(console)
            for line in run.recording.read_bytes().splitlines():
                news = Telemetry()
                news.add(decode(line))
                view.add(news)
            view.show_totals()
        learned = otel_cuda("policy", "learn", run.recording)
        run.outputs = {
            "top": run.top,
            "top --json": run.top_json,
            "/metrics": run.scraped,
            "recording": run.recording.read_text("utf-8"),
            "diagnose": otel_cuda("diagnose", run.recording).stdout,
            "diagnose --json": otel_cuda("diagnose", "--json", run.recording).stdout,
            "report": (folder / "page.html").read_text("utf-8"),
            "debug": debug.get(),
            "learn": learned.stdout + learned.stderr,
            "check": otel_cuda("policy", "check", strict, run.recording, status=1).stdout,
        }
    return run.outputs
