"""node.yaml to gateway.yaml to real Prometheus, with real Jaeger in Tempo's place."""

import sys

import urllib3

from tests.collector.servers import Collector, Jaeger, free_address
from tests.findings.prometheus_server import start_prometheus
from tests.harness.processes import wait_until

TOKEN = {"GATEWAY_TOKEN": "shared-by-the-test"}
# The time of a short wait cannot reach it, however busy the machine.
LONG_WAIT = "2s"
REQUESTS = """
import time
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import StatusCode, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from otel_cuda.sim.cuda import Gpu

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer, gpu = provider.get_tracer("requests"), Gpu()
kernel = gpu.kernel("step")
for name, on_host, on_gpu in [
    ("slow on the host", 2.1, 0.001), ("quick", 0, 0.001), ("failed", 0, 0.001), ("slow", 0, 2.5)
]:
    with tracer.start_as_current_span(name) as span:
        time.sleep(on_host)
        gpu.work(kernel, on_gpu)
        gpu.synchronize()
        if name == "failed":
            span.set_status(StatusCode.ERROR)
"""


def test_long_waits_and_all_counts_outlast_an_outage_and_a_crash(trace, start, tmp_path):
    address = free_address()

    def start_node():
        env = {"GATEWAY_ENDPOINT": f"http://{address}", "QUEUE_DIRECTORY": tmp_path / "node-queue"}
        return Collector(start, tmp_path / "node-collector", "node.yaml", env=env | TOKEN)

    crashing = start_node()
    env = crashing.environment | {"OTEL_SERVICE_NAME": "shop"}
    trace([sys.executable, "-c", REQUESTS], env=env)
    crashing.process.kill()
    crashing.process.wait()

    jaeger, prometheus = Jaeger(start, tmp_path / "jaeger"), start_prometheus(start, tmp_path)
    env = {
        "TEMPO_ENDPOINT": jaeger.otlp_url,
        "PROMETHEUS_ENDPOINT": f"{prometheus}/api/v1/write",
        "QUEUE_DIRECTORY": tmp_path / "gateway-queue",
        "LONG_WAIT": LONG_WAIT,
        "SAMPLED_PERCENT": 0,
    }
    sooner = {"processors::tail_sampling::decision_wait": "8s"}
    options = {"env": env | TOKEN, "overrides": sooner, "address": address}
    gateway = Collector(start, tmp_path / "gateway", "gateway.yaml", **options)
    node_collector = start_node()

    def kept():
        spans = (trace["spans"] for trace in jaeger.traces("shop"))
        return sorted(sorted(span["operationName"] for span in each) for each in spans)

    def launches():
        query = {"query": 'gpu_cuda_kernel_launch_calls_total{job="shop"}'}
        answer = urllib3.request("GET", f"{prometheus}/api/v1/query", fields=query).json()
        return [series["value"][1] for series in answer["data"]["result"]]

    expected = [["cuStreamSynchronize", "failed"], ["cuStreamSynchronize", "slow"]]
    wait_until(lambda: kept() == expected, "the slow trace and the failed one", seconds=60)
    wait_until(lambda: launches() == ["4"], "all the launches")
    assert urllib3.request("GET", gateway.health_url).status == 200
    assert urllib3.request("POST", f"{gateway.url}/v1/traces", json={}).status == 401
    node_collector.stop()
    gateway.stop()
    assert kept() == expected
    # The request that was being sent at the crash goes to the back of the queue.
    assert gateway.log.count("Dropping data") == gateway.log.count("out of order sample") <= 1
    assert "\terror\t" not in node_collector.log
