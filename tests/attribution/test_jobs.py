"""Jobs, ranks and those who pay."""

import signal

import pytest

from otel_cuda.identity.jobs import job_attributes
from tests.attribution.jobs import BRIEF, finish, only_resource, step, wait_for_launches
from tests.harness.processes import wait_until
from tests.harness.programs import resume, script, wait_for_pause

TORCH = {"RANK": "3", "WORLD_SIZE": "8", "MASTER_PORT": "29500"}
SLURM = {"SLURM_JOB_ID": "42", "SLURM_PROCID": "1", "SLURM_NTASKS": "2"}
PAYER = {"SLURM_JOB_ACCOUNT": "physics", "SLURM_JOB_PARTITION": "a100"}
SLURM_CGROUPS = {
    1: "slurm_node7/uid_65534/job_42/step_0/task_0",
    2: "system.slice/slurmstepd.scope/job_42/step_0/user/task_0",
}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (TORCH | {"TORCHELASTIC_RUN_ID": "run 7"}, ("run_7", 3, 8)),
        (TORCH | {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "localhost"}, ("here:29500", 3, 8)),
        (TORCH | {"MASTER_ADDR": "bert-master-0"}, ("bert-master-0:29500", 3, 8)),
        (TORCH | {"RAY_JOB_ID": "0200"}, ("0200", 3, 8)),
        (
            {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "prte@1"},
            ("prte_1", 0, 2),
        ),
        ({"PMI_RANK": "1", "PMI_SIZE": "2", "PMI_JOBID": "9"}, ("9", 1, 2)),
        (SLURM, ("slurm-42", 1, 2)),
        (SLURM | TORCH, ("slurm-42", 3, 8)),
        ({"RANK": "0", "WORLD_SIZE": "1"}, (None, None, None)),
        ({"RANK": "9", "WORLD_SIZE": "8"}, (None, None, None)),
        ({"RANK": "٣", "WORLD_SIZE": "8" * 99}, (None, None, None)),
    ],
)
def test_launchers(variables, expected):
    found = job_attributes(variables, [], 0, "here")
    assert tuple(found.get(f"gpu.job.{part}") for part in ("id", "rank", "size")) == expected


@pytest.mark.parametrize("version", SLURM_CGROUPS)
def test_slurms_cgroup_is_believed_over_the_environment(version):
    paths = [f"/{SLURM_CGROUPS[version]}/slurm/uid_0/job_7"]
    honest = job_attributes(SLURM | PAYER, paths, 65534, "here")
    assert [honest[f"slurm.job.{part}"] for part in ("id", "user", "account", "partition")] == [
        *("42", "nobody", "physics", "a100")
    ]
    posing = job_attributes(PAYER | {"SLURM_JOB_ID": "7"}, paths, 65534, "here")
    assert posing == {"slurm.job.id": "42", "slurm.job.user": "nobody"}


def test_a_task_that_ends_before_the_agent_looks_has_its_user(run_agent, node, telemetry):
    parent = script(f"import subprocess; pause(); subprocess.run({BRIEF!r}); pause()")
    agent = run_agent("--library", node.library, "--", *parent, env=node.environment | SLURM)
    wait_for_pause(agent.process)
    agent.process.send_signal(signal.SIGSTOP)
    step(agent.process)
    agent.process.send_signal(signal.SIGCONT)
    resume(agent.process)
    agent.finish()
    assert only_resource(telemetry, {"slurm.job.id": "42"})["slurm.job.user"] == "root"


def test_ranks_in_one_container_stay_apart_and_other_variables_stay_home(
    kubernetes, node_agent, contain, telemetry
):
    agent, pod = node_agent(env=kubernetes.environment), kubernetes.pod()
    for rank in "01":
        finish(
            contain(pod.cgroup(), BRIEF, TORCH | PAYER | SLURM | {"RANK": rank, "KEY": "s3cret"})
        )
    wait_for_launches(telemetry, 20)
    agent.stop()

    assert telemetry.total_by("gpu.cuda.kernel.launch.calls", "gpu.job.rank") == {0: 10, 1: 10}
    resource = only_resource(telemetry, {"gpu.job.rank": 1})
    assert (resource["k8s.pod.name"], resource["slurm.job.account"]) == (pod.name, "physics")
    assert "s3cret" not in str(resource)


def test_chosen_labels_reach_the_metrics_and_a_gpu_that_is_never_opened_is_counted(
    kubernetes, run_agent, namespace, start, cgroups, node, telemetry
):
    chosen = {"OTEL_CUDA_POD_LABELS": "team"}
    agent = run_agent(
        "--library", node.library, env=kubernetes.environment | chosen, inside=namespace
    ).ready()
    limits = {"resources": {"limits": {"nvidia.com/gpu": "2"}}}
    spec = {"containers": [{"name": "main", "image": "job:1", **limits}]}
    used, unused = (
        kubernetes.pod(spec=spec, labels={"team": team, "other": "x"}) for team in ("red", "blue")
    )
    used.report(), unused.report()
    command = [*namespace.prefix, *script("Gpu().synchronize(); pause()")]
    job = start(cgroups.inside(used.cgroup(), command), node.environment)
    wait_for_pause(job)

    def unopened():
        points = telemetry.history("gpu.cuda.unopened")[-3:]
        return {(p.resource["k8s.pod.name"], p.resource["k8s.pod.label.team"]) for p in points}

    wait_until(lambda: telemetry.count("gpu.cuda.sync.duration"), "the wait")
    wait_until(lambda: unopened() == {(unused.name, "blue")}, "the other pod alone")
    resume(job)
    agent.stop()
    assert telemetry.history("gpu.cuda.unopened")[-1].value == 2
    (waits,) = telemetry.final("gpu.cuda.sync.duration")
    labels = {key: value for key, value in waits.resource.items() if ".label." in key}
    assert labels == {"k8s.pod.label.team": "red"}
