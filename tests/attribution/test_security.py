"""Security findings that rest on what the API server says of a pod."""

from tests.attribution.jobs import BRIEF, LAUNCHES, STEPPED, finish, step, wait_for_exports
from tests.attribution.pods import controlled_by
from tests.attribution.test_selection import OPTED_OUT
from tests.harness.processes import wait_until
from tests.harness.programs import script, wait_for_pause

ACTIVE = "gpu.cuda.finding.active"
MINER = script("""
    gpu = Gpu()
    while True:
        gpu.launch(gpu.kernel("ethash_search"))
        gpu.synchronize()
        pause()
""")


def given(limits, **spec):
    return {
        "containers": [{"name": "main", "image": "job", "resources": {"limits": limits}}],
        **spec,
    }


def bases(telemetry):
    found = {}
    for event in telemetry.events:
        found.setdefault(event.resource["k8s.pod.name"], []).append(
            event.attributes["finding.basis"]
        )
    return found


def test_a_pod_that_was_given_no_gpu_is_reported_with_no_policy(
    kubernetes, node_agent, contain, telemetry, node
):
    claim = [{"name": "gpu", "resourceClaimName": "gpu"}]
    specs = [given({name: "1"}) for name in ("nvidia.com/mig-1g.5gb", "volcano.sh/vgpu-number")]
    entitled = [kubernetes.pod(spec=spec) for spec in (*specs, given({}, resourceClaims=claim))]
    intruders = [
        kubernetes.pod(spec=given(each)) for each in ({"cpu": "1"}, {"nvidia.com/gpu": "0"})
    ]
    agent = node_agent(env=kubernetes.environment)
    jobs = [contain(pod.cgroup(), BRIEF) for pod in (*entitled, *intruders)]
    for job in jobs:
        finish(job)
    wait_until(lambda: telemetry.total(LAUNCHES) == 50, "the launches")
    agent.stop()
    assert bases(telemetry) == {pod.name: ["no_gpu_request"] for pod in intruders}
    event = next(e for e in telemetry.events if e.resource["k8s.pod.name"] == intruders[-1].name)
    assert event.resource["k8s.container.name"] == "main"
    assert (event.attributes["process.pid"], event.attributes["hw.id"]) == (
        jobs[-1].pid,
        node.uuids[0],
    )


def test_a_pod_is_matched_by_where_it_runs_and_not_by_its_claims(
    kubernetes, node_agent, contain, telemetry, tmp_path
):
    (policy := tmp_path / "policy.yaml").write_text(
        "version: 1\nunlisted: deny\nworkloads: [{service: chat}, {namespace: team-a, name: chat}]"
    )
    chat = controlled_by("StatefulSet", "chat")
    real, impostor = (kubernetes.pod(namespace=name, **chat) for name in ("team-a", "team-b"))
    agent = node_agent("--policy", policy, env=kubernetes.environment)
    claims = "service.name=chat,service.namespace=team-a,k8s.namespace.name=team-a"
    for pod in (real, impostor):
        finish(contain(pod.cgroup(), BRIEF, {"OTEL_RESOURCE_ATTRIBUTES": claims}))
    wait_until(lambda: telemetry.total(LAUNCHES) == 20, "the launches")
    agent.stop()
    assert bases(telemetry) == {impostor.name: ["policy"]}


def test_a_pod_that_opts_out_exports_its_security_findings_and_nothing_else(
    kubernetes, node_agent, contain, telemetry, tmp_path
):
    honest, miner = (kubernetes.pod(annotations=OPTED_OUT) for _ in range(2))
    agent = node_agent("--record", tmp_path / "r", env=kubernetes.environment)
    jobs = [contain(honest.cgroup(), STEPPED), contain(miner.cgroup(), MINER)]
    for job in jobs:
        wait_for_pause(job)
    wait_until(lambda: telemetry.history(ACTIVE, miner.where), "the metric")
    for job in jobs:
        step(job)
    wait_for_exports(telemetry, 3)
    of_pods = [point for point in telemetry.points if "k8s.pod.name" in point.resource]
    assert {(p.resource["k8s.pod.name"], p.metric, p.value) for p in of_pods} == {
        (miner.name, ACTIVE, 1)
    }
    assert (bases(telemetry), telemetry.spans) == ({miner.name: ["name"]}, [])
    assert honest.name not in (tmp_path / "r").read_text()
    assert telemetry.history("otel_cuda.workloads")[-1].value == 0

    miner.annotate(dict.fromkeys(OPTED_OUT))
    wait_until(lambda: telemetry.history(LAUNCHES), "its series")
    step(jobs[1])
    agent.stop()
    assert (telemetry.total(LAUNCHES), len(telemetry.spans)) == (1, 1)
    assert {point.value for point in telemetry.history(ACTIVE)} == {1}


def test_the_operator_can_let_a_pod_exempt_itself(kubernetes, node_agent, contain, telemetry):
    exempt, watched = kubernetes.pod(annotations=OPTED_OUT), kubernetes.pod()
    agent = node_agent(env=kubernetes.environment | {"OTEL_CUDA_OPT_OUT_EXEMPTS": "true"})
    for pod in (exempt, watched):
        wait_for_pause(contain(pod.cgroup(), MINER))
    wait_until(lambda: telemetry.events, "the finding")
    agent.stop()
    assert bases(telemetry) == {watched.name: ["name"]}
