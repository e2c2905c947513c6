"""One of four real ranks goes wrong, and it alone is named."""

import contextlib
import itertools
import re
import statistics
import time
from types import SimpleNamespace

import pytest

from benchmarks import usage
from frameworks import runs
from frameworks.loopback import loopback_only
from otel_cuda.sim.cpu_quota import cpu_quota
from otel_cuda.sim.demo.receiver import Receiver
from otel_cuda.sim.node import SimulatedNode
from tests.findings.histories import diagnosed
from tests.harness.agent import DEFAULTS
from tests.harness.matrix import matrix
from tests.harness.processes import wait_until

pytestmark = pytest.mark.timeout(1500)
GUILTY = 2


def cases(*always):
    rest = sorted({"ddp", "fsdp"}.difference(always))
    return pytest.mark.parametrize("strategy", matrix(always, rest))


@pytest.fixture
def job(probes, installed, tmp_path):
    """Inside the block it has trained well for 20 s. `agents` each have their share of ranks."""
    pytorch = installed("pytorch")

    @contextlib.contextmanager
    def running(strategy, fault, agents=1, variables=None):
        with loopback_only(), Receiver() as receiver, contextlib.ExitStack() as started:
            node = SimulatedNode(tmp_path / "node", 4)
            run = SimpleNamespace(telemetry=receiver.telemetry, node=node, recordings=[])
            env = pytorch.variables(node) | DEFAULTS | receiver.environment | (variables or {})
            env |= {"OTEL_METRIC_EXPORT_INTERVAL": "5000", "TRIGGER": str(tmp_path / "trigger")}
            # Steps then take long enough for four ranks to share two CPUs.
            env |= {
                "CUDA_SIM_SPEED": "1",
                "DELAY": str(tmp_path / "loading"),
                "OMP_NUM_THREADS": "1",
            }
            for number in range(agents):
                each = 4 // agents
                launch = f"--master-addr 127.0.0.1 --nnodes {agents} --node-rank {number}"
                launch += f" --nproc-per-node {each}"
                workload = runs.Workload(
                    "pytorch",
                    f"-m torch.distributed.run {launch} ranks.py {strategy} {fault} {GUILTY}",
                    statuses=range(256),
                )
                run.recordings.append(tmp_path / f"{number}.jsonl")
                own = env | {
                    "CUDA_VISIBLE_DEVICES": ",".join(
                        map(str, range(number * each, (number + 1) * each))
                    )
                }
                launched = runs.Run(
                    workload,
                    pytorch.python,
                    own,
                    tmp_path / f"{number}.log",
                    ["--record", str(run.recordings[-1])],
                )
                started.enter_context(launched)
                started.callback(launched.agent.terminate)

            def steps():
                return [
                    float(t)
                    for t in re.findall(
                        r"rank 0 step \d+ ([\d.]+)", (tmp_path / "0.log").read_text()
                    )
                ]

            wait_until(
                lambda: ((times := steps()) and times[-1] - times[0] > 20) or time.sleep(1),
                "steps",
                300,
            )
            times = steps()
            run.step_seconds = statistics.median(b - a for a, b in itertools.pairwise(times))
            (tmp_path / "loading").write_text(str(run.step_seconds * 0.2))

            def trigger():
                (tmp_path / "trigger").touch()
                run.onset, run.steps_before = time.time(), len(steps())

            def finding(kind, within):
                (event, *_) = wait_until(lambda: receiver.telemetry.events, kind, within + 60)
                delay = event.time_ns / 1e9 - run.onset
                print(f"{strategy}, {run.step_seconds:.2f} s a step, {delay:.0f} s:", event.body)
                assert (event.attributes["finding.type"], event.attributes["gpu.job.rank"]) == (
                    kind,
                    GUILTY,
                )
                assert 0 < delay <= within
                return event

            run.trigger, run.finding, run.steps = trigger, finding, steps
            yield run
        opened = [e for e in run.telemetry.events if e.attributes["finding.state"] == "opened"]
        assert len(opened) <= 1, [event.body for event in opened]

    return running


@cases("ddp")
def test_a_rank_with_a_slow_loader(job, strategy):
    with job(strategy, "slow-loader") as run:
        run.trigger()
        event = run.finding("straggler", 30)
    assert event.resource["gpu.job.rank"] == GUILTY and event.resource["gpu.job.size"] == 4


@cases()
def test_a_throttled_rank(job, strategy):
    with cpu_quota() as quota, job(strategy, "none") as run:
        (pid,) = run.telemetry.total_by(
            "gpu.nccl.sequence", "process.pid", {"gpu.job.rank": GUILTY}
        )
        used = usage.cpu_ns(pid)
        time.sleep(5)
        quota.add(pid)
        quota.limit(max(0.7 * (usage.cpu_ns(pid) - used) / 5e9, 0.01))
        run.trigger()
        assert run.finding("straggler", 30).attributes["finding.basis"] == "cpu"


@cases("fsdp")
def test_a_rank_that_skips_a_collective(job, strategy):
    with job(strategy, "skips") as run:
        run.trigger()
        event = run.finding("collective_hang", 35)
    assert "where ranks 0-1, 3 called AllReduce of 4 bytes" in event.body
    assert len(event.attributes["nccl.recent"].split()) == 32


@cases()
def test_a_rank_that_stops_early(job, strategy):
    with job(strategy, "stops") as run:
        run.trigger()
        event = run.finding("collective_hang", 35)
    assert (
        event.attributes["code.function.name"] == "main"
        and "did not enter collective" in event.body
    )


@cases()
def test_a_rank_that_is_killed(job, strategy):
    with job(strategy, "killed") as run:
        run.trigger()
        assert "was killed by SIGKILL" in run.finding("collective_hang", 35).body


@cases()
def test_a_healthy_job_that_waits_30_seconds_for_a_checkpoint_raises_nothing(job, strategy):
    with job(strategy, "saves") as run:
        run.trigger()
        wait_until(lambda: run.steps()[-1] > run.onset + 45 or time.sleep(1), "it to go on", 120)
    assert run.telemetry.events == []
    by_rank = run.telemetry.total_by("gpu.nccl.collective.calls", "gpu.job.rank")
    assert set(by_rank) == {0, 1, 2, 3}
    own = (p for p in run.telemetry.points if p.resource.get("gpu.job.rank") == GUILTY)
    latest = {(p.metric, repr(p.attributes)): p for p in own}.values()
    buckets = (len(getattr(p.data, "bucket_counts", ())) for p in latest)
    print(f"{1 + sum(n + 2 if n else 1 for n in buckets)} series for a rank, in Prometheus")
    assert any(span.attributes.get("nccl.operation") == "AllReduce" for span in run.telemetry.spans)


@cases()
def test_the_recordings_of_two_agents_together_name_a_rank_that_stops(job, strategy):
    with job(strategy, "stops", agents=2) as run:
        run.trigger()
        run.finding("collective_hang", 35)
        time.sleep(10)
    (found,) = (f for w in diagnosed(*run.recordings)["workloads"] for f in w["findings"])
    assert (found["evidence"]["gpu.job.rank"], found["evidence"]["code.function.name"]) == (
        GUILTY,
        "main",
    )
    assert "ranks 0-1, 3 have waited" in str(found)
