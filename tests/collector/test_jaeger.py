import pytest

from tests.collector.traced_pod import SERVICE, WAITS, tags, traced_pod, waits_of
from tests.findings.histories import otel_cuda
from tests.harness.processes import wait_until


@pytest.fixture(scope="module")
def _run(tmp_path_factory):
    with traced_pod(tmp_path_factory.mktemp("pod")) as finished:
        yield finished


@pytest.fixture
def run(probes, request):
    return request.getfixturevalue("_run")


def test_one_trace_holds_the_request_and_its_gpu_waits(run):
    trace = run.jaeger.trace(run.trace_id)
    spans = {span["spanID"]: span for span in trace["spans"]}
    (request,) = (span for span in spans.values() if not span["references"])
    assert request["operationName"] == "POST /generate"

    def parent_of(span):
        (reference,) = span["references"]
        assert reference["refType"] == "CHILD_OF"
        return spans[reference["spanID"]]

    waits = waits_of(trace)
    assert [(parent_of(w)["operationName"], w["operationName"]) for w in waits] == WAITS
    for wait in waits:
        assert parent_of(parent_of(wait)) is request
        assert tags(wait)["hw.id"].startswith("GPU-")
        assert not wait["warnings"], "Jaeger found a wait outside its parent's time"
    assert {process["serviceName"] for process in trace["processes"].values()} == {SERVICE}


def test_the_waits_carry_the_pods_attributes(run):
    trace = run.jaeger.trace(run.trace_id)
    expected = {
        "k8s.node.name": run.node_name,
        "k8s.namespace.name": "default",
        "k8s.deployment.name": SERVICE,
        "k8s.pod.name": run.pod.name,
        "k8s.pod.uid": run.pod.uid,
        "k8s.container.name": "server",
    }
    for wait in waits_of(trace):
        assert expected.items() <= tags(trace["processes"][wait["processID"]]).items()
    found = run.jaeger.traces(SERVICE, tag=f"k8s.pod.name:{run.pod.name}")
    assert run.trace_id in {each["traceID"] for each in found}


def test_no_wait_is_lost_on_the_way(run):
    def every_wait_is_there():
        requests = run.jaeger.traces(SERVICE, operation="POST /generate")
        waits = [wait for trace in run.jaeger.traces(SERVICE) for wait in waits_of(trace)]
        return len(waits) == len(WAITS) * len(requests)

    wait_until(every_wait_is_there, "every wait")
    assert run.agent.messages == []
    assert "\twarn\t" not in run.collector.log and "\terror\t" not in run.collector.log


def test_a_report_on_the_collectors_recording_has_the_requests_and_their_waits(run):
    otel_cuda("report", run.recording)
    page = run.recording.with_suffix(".html").read_text()
    assert all(text in page for text in (run.pod.name, "POST /generate", "cuMemcpyHtoD"))
