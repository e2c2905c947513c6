"""The opt-in sources, OBI and TRACEPARENT, which serve where a process has no span of its own."""

import sys

import pytest

from tests.parents.testimony import WORKLOADS

BATCH_JOB = [sys.executable, WORKLOADS / "batch_job.py"]
TRACE_ID, SPAN_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED = {"TRACEPARENT": f"00-{TRACE_ID}-{SPAN_ID}-01"}
FROM_TRACEPARENT = {"OTEL_CUDA_PARENT_FROM_TRACEPARENT": "true"}


def sources(telemetry):
    return [span.attributes["cuda.parent.source"] for span in telemetry.spans]


def test_traceparent_is_ignored_by_default(trial, telemetry):
    trial.agent_later(BATCH_JOB, SAMPLED)
    assert sources(telemetry) == ["none", "cpython", "none"]


def test_traceparent(trial, telemetry):
    trial.agent_later(BATCH_JOB, SAMPLED, FROM_TRACEPARENT)
    assert sources(telemetry) == ["environment", "cpython", "none"]
    assert (telemetry.spans[0].trace_id, telemetry.spans[0].parent_id) == (TRACE_ID, SPAN_ID)


def test_an_unsampled_traceparent(trial, telemetry):
    trial.agent_later(BATCH_JOB, {"TRACEPARENT": f"00-{TRACE_ID}-{SPAN_ID}-00"}, FROM_TRACEPARENT)
    assert sources(telemetry) == ["cpython", "none"]
    assert telemetry.total("otel_cuda.spans.dropped", {"reason": "unsampled"}) == 1


@pytest.mark.parametrize(
    ("enabled", "own_thread", "source"),
    [(True, True, "obi"), (True, False, "environment"), (False, True, "environment")],
)
def test_obi_comes_before_traceparent(trial, telemetry, obi, enabled, own_thread, source):
    job = trial.pause(BATCH_JOB, SAMPLED)
    obi.set(job.pid, job.pid if own_thread else job.pid + 1, "12" * 16 + "34" * 8)
    settings = {"OTEL_CUDA_PARENT_FROM_OBI": enabled, "OTEL_CUDA_OBI_MAP": obi.path}
    trial.finish(job, settings | FROM_TRACEPARENT)

    assert trial.messages == []
    assert sources(telemetry) == [source, "cpython", "none"]
    expected = ("12" * 16, "34" * 8) if source == "obi" else (TRACE_ID, SPAN_ID)
    assert (telemetry.spans[0].trace_id, telemetry.spans[0].parent_id) == expected
