"""What a security rule is given, and what it gives back."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from enum import StrEnum, auto

from otel_cuda.findings.finding import Evidence, Fault, FindingType, Verdict
from otel_cuda.signals.caller import Caller
from otel_cuda.signals.sample import Sample
from otel_cuda.text import inert

# Long enough for an alert, even if the evidence was one launch by a process that then exited.
HOLD_SECONDS = 300.0
# Shorter samples are joined, so that no rule depends on how often the signals are read.
STEP_SECONDS = 4.0


class Confidence(StrEnum):
    HIGH = auto()
    MEDIUM = auto()
    LOW = auto()
    """Something that would settle it could not be seen."""


@dataclass(frozen=True, slots=True)
class Sighting:
    sample: Sample
    callers: Collection[Caller]
    requested_gpu: bool | None = None
    """None outside a pod, and in one that is not known."""
    tenant: Hashable = None
    """Equal for workloads that one party can start any number of."""
    is_last: bool = False


@dataclass(frozen=True, slots=True)
class Alarm:
    type: FindingType
    basis: str
    confidence: Confidence
    caller: Caller
    cause: str
    """A clause that follows the process's name."""
    next_step: str
    evidence: Evidence
    since: float
    novelty: Hashable = None
    """Changes when there is more to tell than the basis, the confidence and the executable."""

    @property
    def news(self) -> Hashable:
        return self.basis, self.confidence, self.caller.executable, self.novelty

    @property
    def verdict(self) -> Verdict:
        pid, executable = self.caller.pid, self.caller.executable
        process = f"process {pid}" if pid else "a process"
        process += f" ({inert(executable, 64)})" if executable else ""
        evidence = {
            "finding.basis": self.basis,
            "finding.confidence": self.confidence,
            "process.pid": pid or None,
            "process.executable.name": executable or None,
            **self.evidence,
        }
        cause = f"{process} {self.cause}"
        return Verdict(Fault.SECURITY, cause, self.next_step, evidence, self.since)
