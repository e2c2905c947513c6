"""A thousand agents share one API server, so each asks it for as little as can be."""

import subprocess

from tests.attribution.jobs import BRIEF, finish, only_resource, wait_for_launches
from tests.attribution.pods import KubernetesNode
from tests.harness.processes import wait_until


def test_there_is_one_watch_and_only_of_this_nodes_pods(
    api, kubernetes, node_agent, contain, telemetry
):
    elsewhere = KubernetesNode(api)
    for node in (elsewhere, kubernetes):
        node.pod()
    agent = node_agent(env=kubernetes.environment | {"OTEL_CUDA_LOG_LEVEL": "debug"})
    agent.wait_for("Listed 1 pods.")
    # Events come in order, so the first would have arrived by the time the second is known.
    foreign, own = elsewhere.pod(), kubernetes.pod()
    finish(contain(own.cgroup(), BRIEF))
    wait_for_launches(telemetry, 10, own.where)

    def connections():
        listing = subprocess.check_output(["ss", "-tnp", f"dport = :{api.port}"], text=True)
        return listing.count(f"pid={agent.pid},")

    assert wait_until(connections, "the watch") == 1
    finish(contain(foreign.cgroup(), BRIEF))
    agent.stop()
    assert "k8s.pod.name" not in only_resource(telemetry, {"k8s.pod.uid": foreign.uid})
