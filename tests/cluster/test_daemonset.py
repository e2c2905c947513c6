import statistics
import time

import pytest

from tests.cluster import images
from tests.cluster.application import BYTES_PER_REQUEST, LAUNCHES_PER_REQUEST, WARM_UP_LAUNCHES
from tests.cluster.configuration import NODE
from tests.cluster.release import ACCOUNT
from tests.harness.processes import wait_until
from tools import manifests

# The first test also builds the image.
pytestmark = pytest.mark.timeout(1200)

LAUNCHES = "gpu.cuda.kernel.launch.calls"
KINDS = ("Deployment", "Job", "StatefulSet")


def of_pod(name):
    return {"k8s.pod.name": name}


def test_pods_get_exact_counts_their_attributes_and_parents(cluster, workloads, release, telemetry):
    expected = {}

    def create(when):
        for kind in KINDS:
            name, requests = f"{when}-{kind.lower()}", 11 + len(expected)
            env = {"OTEL_SERVICE_NAME": f"{name}-api"} if kind == "Deployment" else {}
            container = workloads.container("model", requests, gpu=1, exits=kind == "Job", env=env)
            workloads.create(kind, name, container)
            expected[name] = (kind, requests, env.get("OTEL_SERVICE_NAME", name))
        return {name: workloads.wait_for(name, "warm") for name in expected}

    create("early")
    release.install(clusterName="test")
    pods = create("late")
    late = [of_pod(pod["metadata"]["name"]) for name, pod in pods.items() if "late" in name]
    wait_until(lambda: all(telemetry.total(LAUNCHES, pod) for pod in late), "the warm-ups")
    workloads.open_gate()
    for name in pods:
        workloads.wait_for(name, "served")
    assert release.messages() == []
    release.uninstall()

    for name, (kind, requests, service) in expected.items():
        metadata, (status,) = pods[name]["metadata"], pods[name]["status"]["containerStatuses"]
        container = {"container.id": status["containerID"].removeprefix("containerd://")}
        # A pod that starts after the agent is counted from its very first call.
        launches = requests * LAUNCHES_PER_REQUEST + WARM_UP_LAUNCHES * name.startswith("late")
        assert telemetry.total(LAUNCHES, container) == launches, name
        assert telemetry.total("gpu.cuda.memory.copies", container) == requests * BYTES_PER_REQUEST
        assert telemetry.count("gpu.cuda.sync.duration", container) == 2 * requests

        waits = [span for span in telemetry.spans if container.items() <= span.resource.items()]
        points = [
            point for point in telemetry.points if container.items() <= point.resource.items()
        ]
        resource = waits[0].resource
        assert all(each.resource == resource for each in (*waits, *points))
        required = {
            **container,
            "container.image.name": images.REPOSITORY,
            "host.name": NODE,
            "k8s.cluster.name": "test",
            "k8s.container.name": "model",
            "k8s.namespace.name": workloads.namespace,
            "k8s.node.name": NODE,
            "k8s.pod.name": metadata["name"],
            "k8s.pod.uid": metadata["uid"],
            f"k8s.{kind.lower()}.name": name,
            "service.name": service,
        }
        assert {key: resource.get(key) for key in required} == required
        assert {wait.attributes["hw.id"] for wait in waits} == {cluster.gpus.uuids[1]}

        own = {(s.trace_id, s.span_id) for s in telemetry.spans if s.name == "request"}
        parents = [(wait.trace_id, wait.parent_id) for wait in waits]
        assert set(parents) <= own, name
        assert (len(parents), len(set(parents))) == (2 * requests, requests)


@pytest.mark.parametrize(("gpus", "contention"), [((0, 0), 2), ((0, 1), 1)])
def test_contention_counts_the_pods_on_each_gpu(
    cluster, workloads, release, telemetry, gpus, contention
):
    release.install()
    pods = dict(zip(("first", "second"), gpus, strict=True))
    for name, gpu in pods.items():
        workloads.create("Pod", name, workloads.container(gpu=gpu))
    for name in pods:
        workloads.wait_for(name, "warm")
    workloads.open_gate()
    wait_until(
        lambda: all(telemetry.count("gpu.cuda.sync.duration", of_pod(n)) for n in pods), "both"
    )
    since = time.time_ns()

    for name, gpu in pods.items():

        def readings(name=name):
            history = telemetry.history("gpu.cuda.contention", of_pod(name))
            return [point for point in history if point.data.time_unix_nano > since]

        wait_until(lambda: len(readings()) >= 3, "three readings")
        assert statistics.median(point.value for point in readings()) == contention
        assert max(point.value for point in readings()) == contention
        assert {point.attributes["hw.id"] for point in readings()} == {cluster.gpus.uuids[gpu]}


def test_telemetry_resumes_after_restarts_and_no_workload_notices(
    cluster, workloads, release, telemetry
):
    def wait_for_fresh_telemetry(name):
        since, pod = time.time_ns(), of_pod(name).items()

        def arrived():
            demand = telemetry.history("gpu.cuda.demand", of_pod(name))
            return any(p.value and p.data.time_unix_nano > since for p in demand) and any(
                span.start_ns > since and span.parent_id and pod <= span.resource.items()
                for span in telemetry.spans
            )

        wait_until(arrived, f"new telemetry of {name}", 90)

    workloads.create("Pod", "steady")
    workloads.open_gate()
    release.install()
    wait_for_fresh_telemetry("steady")
    processes, (first_agent,) = workloads.processes("steady"), release.pods()

    release.kubectl("rollout", "restart", "daemonset/otel-cuda")
    release.kubectl("rollout", "status", "daemonset/otel-cuda", "--timeout=120s")
    (agent,) = release.pods()
    assert agent["metadata"]["uid"] != first_agent["metadata"]["uid"]
    wait_for_fresh_telemetry("steady")

    cluster.kill_api_server()
    try:
        wait_for_fresh_telemetry("steady")
    finally:
        cluster.start_api_server()
    # Only a watch that has recovered can know this pod's name.
    workloads.create("Pod", "newcomer")
    wait_for_fresh_telemetry("newcomer")
    wait_for_fresh_telemetry("steady")

    assert workloads.restarts("steady") == [0]
    assert workloads.processes("steady") == processes
    assert release.pods()[0]["status"]["containerStatuses"][0]["restartCount"] == 0
    steady = telemetry.history(LAUNCHES, of_pod("steady"))
    assert len({point.resource["service.instance.id"] for point in steady}) == 1


def test_throttling_is_seen_and_the_options_work_together(cluster, workloads, release, telemetry):
    release.install(
        podResources={"enabled": True},
        prometheus={"enabled": True},
        selection={"namespaces": [workloads.namespace], "excludePodSelector": "app in (a,hidden)"},
        settings={"max_spans_per_second": 1000000, "disabled_probes": ["memory"]},
    )
    limited = workloads.container() | {"resources": {"limits": {"cpu": "200m"}}}
    workloads.create("Pod", "hidden")
    workloads.create("Pod", "limited", limited)
    workloads.open_gate()
    for name in ("hidden", "limited"):
        workloads.wait_for(name, "warm")
    throttled = ("gpu.cuda.host.cpu.throttled.time", of_pod("limited"))
    wait_until(lambda: telemetry.history(*throttled), "the pod's cgroup to be found")
    workloads.kubectl("exec", "limited", "--", "python", "-c", "sum(range(2 * 10**7))")
    wait_until(lambda: telemetry.total(*throttled) > 0, "throttling")

    assert set(telemetry.total_by(LAUNCHES, "k8s.pod.name")) == {"limited"}
    assert release.messages() == []
    (agent,) = release.pods()
    proxy = "/api/v1/namespaces/{namespace}/pods/{name}".format(**agent["metadata"])
    port = agent["metadata"]["annotations"]["prometheus.io/port"]
    assert '"limited"' in cluster.kubectl("get", "--raw", f"{proxy}:{port}/proxy/metrics")
    assert "FAIL" not in release.kubectl("exec", "daemonset/otel-cuda", "--", "otel-cuda", "doctor")


def test_an_edit_to_the_charts_policy_reaches_the_running_agent(workloads, release, telemetry):
    def values(**entry):
        entry |= {"namespace": workloads.namespace, "gpu_request": "optional"}
        policy = {"inline": {"version": 1, "workloads": [entry]}}
        return {"policy": policy, "dashboards": {"enabled": True}}

    def findings():
        return [e for e in telemetry.events if of_pod("guest").items() <= e.resource.items()]

    release.install(**values(gpu="allow"))
    workloads.create("Pod", "guest")
    workloads.open_gate()
    wait_until(lambda: telemetry.count("gpu.cuda.sync.duration", of_pod("guest")), "its waits", 90)
    assert findings() == []
    (agent,) = release.pods()

    release.install(verb="upgrade", **values(gpu="deny"))
    # Any change to a pod makes the kubelet refresh its volumes now, and not in a minute or two.
    release.kubectl("annotate", "pod", agent["metadata"]["name"], "refresh=now")
    event = wait_until(findings, "the finding", 180)[0]

    assert event.attributes["finding.type"] == "unauthorized_workload"
    assert event.attributes["finding.basis"] == "policy"
    (same,) = release.pods()
    assert same["status"]["containerStatuses"] == agent["status"]["containerStatuses"]
    assert "otel-cuda-fleet.json" in release.kubectl(
        "get", "cm", "-l", "grafana_dashboard=1", "-oyaml"
    )


def test_the_agent_may_only_list_and_watch_pods(cluster, release):
    def rights(user):
        listing = cluster.kubectl("auth", "can-i", "--list", "--no-headers", f"--as={user}")
        return {" ".join(line.split()) for line in listing.splitlines()}

    release.install(wait=False)
    assert rights(ACCOUNT) - rights(f"{ACCOUNT}-other") == {"pods [] [] [list watch]"}


def test_an_agent_without_its_capabilities_says_so_in_its_pods_status(cluster, release):
    def last_words():
        statuses = [s for p in release.pods() for s in p["status"].get("containerStatuses", [])]
        return statuses and statuses[0]["lastState"].get("terminated")

    release.install(wait=False, securityContext={"runAsUser": 1234}, hostCgroups={"enabled": False})
    assert "CAP_SYS_ADMIN" in cluster.wait_for(last_words, "the agent to give up")["message"]


def test_the_plain_manifests_run(cluster, workloads, backend, telemetry):
    text = manifests.OUTPUT.read_text().replace(manifests.ENDPOINT, f"{backend.endpoint}/otlp")
    text = text.replace(f"{manifests.REPOSITORY}:", f'{images.AGENT}" #')
    cluster.output("kubectl", "apply", "-f", "-", stdin=text)
    try:
        workloads.create("Pod", "plain")
        workloads.open_gate()
        cluster.kubectl("rollout", "status", "-n", "otel-cuda", "ds/otel-cuda", "--timeout=120s")
        wait_until(lambda: any("k8s.pod.name" in s.resource for s in telemetry.spans), "spans", 60)
    finally:
        cluster.kubectl("delete", "-n", "otel-cuda", "ds/otel-cuda", "--cascade=foreground")
        cluster.output("kubectl", "delete", "--wait=false", "--ignore-not-found", "-f-", stdin=text)
