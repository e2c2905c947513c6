"""The agent's memory on a full node, and after its pods have turned over eight times."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.attribution.containers import new_container_id
from tests.attribution.jobs import BRIEF, finish, wait_for_exports, wait_for_launches
from tests.attribution.pods import controlled_by, status

PODS, CHURN, MOST_MIB = 250, 2000, 120
# With these, a pod is as large as one from a typical chart.
VARIABLES = [{"name": f"SETTING_{number}", "value": "v" * 40} for number in range(40)]
SPEC = {"containers": [{"name": "main", "image": "example.test/job:1", "env": VARIABLES}]}
APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(SPEC)}


def resident_mib(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


@pytest.mark.matrix
def test_memory_is_bounded(kubernetes, kubelet, nvml, node_agent, contain, telemetry):
    def create(number, spec=SPEC):
        labels = {f"label-{each}": f"value-{number}" for each in range(10)}
        owner = controlled_by("Job", f"job-{number}")
        pod = kubernetes.pod(spec=spec, labels=labels, annotations=APPLIED, **owner)
        pod.report(containerStatuses=[status("main", new_container_id())])
        return pod

    def come_and_go(number):
        pod = create(number, spec=None)
        if number % 40 == 0:
            finish(contain(pod.cgroup(), BRIEF))
        pod.delete()

    def settled_mib():
        # Events come in order, so the agent has taken them all once it knows this pod.
        last = kubernetes.pod()
        finish(contain(last.cgroup(), BRIEF))
        wait_for_launches(telemetry, 10, last.where)
        wait_for_exports(telemetry, 2)
        return resident_mib(agent.pid)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(PODS)))
        agent = node_agent(env=kubernetes.environment | kubelet.environment | nvml)
        full = settled_mib()
        list(pool.map(come_and_go, range(CHURN)))
    after, peak = settled_mib(), resident_mib(agent.pid, "VmHWM")
    agent.stop()
    print(f"{full:.1f} MiB with {PODS} pods, {after:.1f} after {CHURN} more, {peak:.1f} at most")
    assert peak < MOST_MIB
    assert after < full * 1.1
    assert agent.messages == []
