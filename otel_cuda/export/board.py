"""The last few minutes of each workload, as `top` shows them."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from otel_cuda.findings.finding import Finding
from otel_cuda.signals.sample import Key, Sample, largest

_POINTS = 40
_NAMES = 3


class OpenFinding(msgspec.Struct, frozen=True):
    type: str
    fault: str
    began: float
    message: str
    confidence: str | None = None


class Row(msgspec.Struct, frozen=True):
    """One workload on one GPU. Each signal has a value per reading, the oldest first."""

    workload: str
    owner: str
    gpu: str | None
    demand: list[float]
    back_pressure: list[float]
    contention: list[float]
    to_device_bytes_per_second: float
    to_host_bytes_per_second: float
    held_bytes: float
    errors: dict[str, float]
    """Since the agent first saw the workload."""
    kernel_launches_per_second: dict[str, float]
    findings: list[OpenFinding]
    findings_only: bool = False
    """The workload has ended or opted out, and its signals are left at 0."""
    holds_unknown_bytes: bool = False


class Snapshot(msgspec.Struct, frozen=True):
    time: float = 0
    """0 until the agent's first reading."""
    rows: list[Row] = []


class Board:
    def __init__(self) -> None:
        self.snapshot = Snapshot()
        """Replaced whole, so that any thread may read it."""
        self._rows: dict[Key, Row] = {}

    def update(self, time: float, samples: Iterable[Sample], findings: Iterable[Finding]) -> None:
        by_key: defaultdict[Key, list[Finding]] = defaultdict(list)
        for finding in sorted(findings, key=lambda finding: finding.urgency):
            by_key[finding.subject.instance, finding.gpu].append(finding)
        self._rows = {
            sample.key: self._row(sample, by_key.pop(sample.key, []), self._rows.get(sample.key))
            for sample in samples
        }
        blank = (self._row(Sample(f[0].subject, f[0].gpu, time, 1), f) for f in by_key.values())
        others = [msgspec.structs.replace(row, findings_only=True) for row in blank]
        self.snapshot = Snapshot(time, [*self._rows.values(), *others])

    @staticmethod
    def _row(sample: Sample, findings: list[Finding], before: Row | None = None) -> Row:
        errors = dict(before.errors) if before else {}
        for name, count in sample.errors.items():
            errors[name] = errors.get(name, 0) + count
        return Row(
            sample.subject.name,
            sample.subject.owner,
            sample.gpu,
            [*(before.demand if before else ()), sample.demand][-_POINTS:],
            [*(before.back_pressure if before else ()), sample.back_pressure][-_POINTS:],
            [*(before.contention if before else ()), sample.contention][-_POINTS:],
            sample.to_device_rate,
            sample.to_host_rate,
            sample.held_bytes,
            dict(largest(errors, _POINTS)),
            {name: count / sample.seconds for name, count in largest(sample.kernels, _NAMES)},
            [
                OpenFinding(f.type, f.verdict.fault, f.began, f.verdict.sentence, f.confidence)
                for f in findings
            ],
            holds_unknown_bytes=sample.holds_unknown_bytes,
        )
