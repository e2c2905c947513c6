"""What the real file exporter writes, read by `diagnose`."""

import urllib3

from tests.collector.jobs import HANG_AFTER, VARIED
from tests.collector.servers import Collector
from tests.findings.histories import CLUSTER_RANKING, cluster, diagnosed, otel_cuda, ranking, record


def test_a_live_run_is_diagnosed_as_from_the_agents_own_recording(trace, start, tmp_path):
    collector = Collector(start, tmp_path, "recording.yaml")
    own, exported = tmp_path / "own.jsonl", tmp_path / "otel-cuda.jsonl"
    trace(VARIED, "--record", own, env=collector.environment)
    collector.stop()

    document = diagnosed("--hang-after", HANG_AFTER, exported)
    ((_, findings),) = ranking(document)
    assert findings == ["gpu_hang"]
    assert document["workloads"] == diagnosed("--hang-after", HANG_AFTER, own)["workloads"]
    assert otel_cuda("diagnose", exported).stderr == ""


def test_a_clusters_history_is_diagnosed_the_same_across_a_restart(start, tmp_path):
    own, exported = record(tmp_path / "own.jsonl", cluster()), tmp_path / "otel-cuda.jsonl"
    lines = own.read_bytes().splitlines()
    for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :]):
        collector = Collector(start, tmp_path, "recording.yaml")
        url, headers = f"{collector.url}/v1/metrics", {"Content-Type": "application/json"}
        for line in half:
            assert urllib3.request("POST", url, body=line, headers=headers).status == 200
        collector.stop()

    document = diagnosed(exported)
    assert ranking(document) == CLUSTER_RANKING
    assert document["workloads"] == diagnosed(own)["workloads"]
