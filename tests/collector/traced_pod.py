"""An inference service in a pod, traced by the agent, through a real Collector into real Jaeger."""

import contextlib
import sys
from types import SimpleNamespace

from otel_cuda.sim.inference_service import TOKENS
from otel_cuda.sim.node import SimulatedNode
from tests.attribution.api_server import ApiServer
from tests.attribution.containers import Cgroups
from tests.attribution.pods import KubernetesNode, controlled_by
from tests.collector.servers import Collector, Jaeger
from tests.harness.agent import Agent
from tests.harness.processes import PATIENCE, Started, wait_until

SERVICE = "inference-service"
WAITS = [
    ("prefill", "cuMemcpyHtoD"),
    ("prefill", "cuStreamSynchronize"),
    *[("decode", "cuStreamSynchronize")] * TOKENS,
    ("detokenize", "cuMemcpyDtoH"),
]


def tags(holder):
    return {tag["key"]: tag["value"] for tag in holder["tags"]}


def waits_of(trace):
    waits = (span for span in trace["spans"] if "cuda.sync.kind" in tags(span))
    return sorted(waits, key=lambda span: span["startTime"])


@contextlib.contextmanager
def traced_pod(folder):
    """Gives a running Jaeger that has the pod's traces, with what else the run left."""
    with contextlib.ExitStack() as ending:
        cgroups, start = Cgroups(2, 1), Started()
        ending.callback(cgroups.remove)
        ending.callback(start.end)
        node = SimulatedNode(folder / "node")
        jaeger = Jaeger(start, folder / "jaeger")
        recording = folder / "recording.jsonl"
        env = {"JAEGER_ENDPOINT": jaeger.otlp_url, "RECORDING": recording}
        collector = Collector(start, folder / "collector", "jaeger.yaml", "recording.yaml", env=env)
        (folder / "kubernetes").mkdir()
        with ApiServer(folder / "kubernetes") as api:
            kubernetes = KubernetesNode(api)
            pod = kubernetes.pod(
                f"{SERVICE}-5d8f7c",
                spec={"containers": [{"name": "server", "image": "example.test/inference:1.4"}]},
                labels={"pod-template-hash": "5d8f7c"},
                **controlled_by("ReplicaSet", f"{SERVICE}-5d8f7c"),
            )
            # The agent speaks gRPC, its default, and the application HTTP.
            env = kubernetes.environment | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.grpc_url}
            agent = Agent(start, ["--cgroup", cgroups.root, "--library", node.library], env).ready()
            service = [sys.executable, "-m", "otel_cuda.sim.inference_service", 4]
            env = node.environment | collector.environment | {"OTEL_SERVICE_NAME": SERVICE}
            assert start(cgroups.inside(pod.cgroup(), service), env).wait(120 * PATIENCE) == 0
            agent.stop()
        collector.stop()

        def whole_traces():
            requests = jaeger.traces(SERVICE, operation="POST /generate")
            return [trace for trace in requests if len(waits_of(trace)) == len(WAITS)]

        trace_id = wait_until(whole_traces, "a whole trace")[0]["traceID"]
        yield SimpleNamespace(
            jaeger=jaeger,
            trace_id=trace_id,
            pod=pod,
            node=node,
            node_name=kubernetes.name,
            agent=agent,
            collector=collector,
            recording=recording,
        )
