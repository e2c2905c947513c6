from otel_cuda.export.ledger import Ledger
from otel_cuda.export.registry import FINDING_ACTIVE
from otel_cuda.signals.interval import WorkloadInterval

SECOND = 10**9


def test_a_finding_that_is_briefer_than_an_export_is_active_in_one():
    ledger = Ledger(50, delta=False)

    def exported(*readings):
        for findings in readings:
            interval = WorkloadInterval("job", {"service.instance.id": "job"}, 0, SECOND)
            interval.gpus["GPU-a"].findings = findings
            ledger.enter([interval])
        (statement,) = ledger.close_period(SECOND)
        ledger.mark_read()
        return list(statement.points[FINDING_ACTIVE].values())

    assert [point.value for point in exported([], [("gpu_hang", None)], [])] == [1]
    assert [point.value for point in exported([])] == [0]
