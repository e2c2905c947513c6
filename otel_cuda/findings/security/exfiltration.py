"""`data_exfiltration`: more leaves the GPU than its limits allow, or than its work explains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from otel_cuda import units
from otel_cuda.findings.finding import Evidence, FindingType
from otel_cuda.findings.security import checkpoints
from otel_cuda.findings.security.alarm import (
    HOLD_SECONDS,
    STEP_SECONDS,
    Alarm,
    Confidence,
    Sighting,
)
from otel_cuda.findings.security.limits import Meter
from otel_cuda.findings.security.loading import Loading
from otel_cuda.findings.security.outflow import TRICKLE_RATE, UsualOutflow, Work
from otel_cuda.findings.security.training import Training
from otel_cuda.identity.directory import UNKNOWN_KERNEL
from otel_cuda.policy.model import Limits, Terms
from otel_cuda.signals.caller import Caller

_FACTOR = 2
_SHARE_OF_MEMORY = 0.1
_LEAST_BYTES = 128 << 20
_SPIKE_SECONDS = 60.0
_DAY_SECONDS = 86400.0
_YOUNG_SECONDS = 300.0
_LEAST_BURST_BYTES = 1e6
_FLUSH_STEPS = 3


@dataclass(slots=True)
class _Step:
    start: float
    end: float = 0
    work: Work = Work()  # noqa: RUF009
    to_host_bytes: float = 0
    waiting_seconds: float = 0
    held_bytes: float = 0
    copier: Caller | None = None
    """The process that copied the most to the host in one sample."""


@dataclass(slots=True)
class _Excess:
    """What has left beyond all that is explained. It wears off, so that noise cannot add up."""

    since: float
    latest: float
    size: float = 0
    basis: str | None = None
    """Set once it has been reported."""


class Exfiltration:
    def __init__(self) -> None:
        self._short: _Step | None = None
        self._usual = UsualOutflow()
        self._loading = Loading()
        self._training = Training()
        self._declared = checkpoints.DeclaredCheckpoints()
        self._learned = checkpoints.LearnedCheckpoints()
        self._meter: Meter | None = None
        self._excess: _Excess | None = None
        self._memory = self._flushed_bytes = 0.0
        self._has_unknown_kernels = False

    def judge(self, sighting: Sighting, terms: Terms) -> Iterator[Alarm]:
        step = self._gather(sighting)
        if step.work.seconds < STEP_SECONDS and not sighting.is_last:
            return
        self._short = None
        # A process that copies and exits has freed its memory by the time it is read.
        self._memory = max(step.held_bytes, self._memory * bool(step.to_host_bytes))
        self._loading.add(step.work, step.held_bytes)
        declared = self._declared_bytes(step, terms.to_host)
        over_limit = self._over_limit(step, step.to_host_bytes - declared, terms)
        unexplained = self._unexplained(step, step.to_host_bytes - declared, terms)
        if over_limit:
            yield over_limit
        elif unexplained and FindingType.DATA_EXFILTRATION not in terms.ignored:
            yield unexplained

    def _gather(self, sighting: Sighting) -> _Step:
        sample = sighting.sample
        step = self._short = self._short or _Step(sample.start)
        work = Work(sample.seconds, sample.launches, sample.blocks, sample.to_device_bytes)
        step.end, step.work = sample.end, step.work.plus(work)
        step.held_bytes = max(step.held_bytes, sample.held_bytes)
        step.to_host_bytes += sample.to_host_bytes
        step.waiting_seconds += sample.waiting_seconds
        for caller in sighting.callers:
            if caller.to_host_bytes > (step.copier.to_host_bytes if step.copier else 0):
                step.copier = caller.bare()
                step.copier.to_host_bytes = caller.to_host_bytes
            self._training.add_kernels(caller.names)
            # Only at first: later, an intruder could lower the confidence with a nameless kernel.
            if not self._usual.bytes_per:
                is_blind = caller.opaque_graph_launches
                self._has_unknown_kernels |= bool(is_blind or UNKNOWN_KERNEL in caller.kernels)
        return step

    def _declared_bytes(self, step: _Step, limits: Limits) -> float:
        if not limits.checkpoints:
            return 0
        expected, size = self._usual.expected(step.work), step.to_host_bytes
        is_unusual = self._usual.bytes_per is not None and size > _FACTOR * expected
        wanted = size - expected if is_unusual or not step.work.launches else 0
        if limits.max_rate is not None and size > (limit := limits.max_rate * step.work.seconds):
            wanted = max(wanted, size - limit / 2)
        return self._declared.excuse(limits.checkpoints, step.work.seconds, wanted)

    def _over_limit(self, step: _Step, size: float, terms: Terms) -> Alarm | None:
        if terms.to_host.max_rate is None and terms.to_host.max_per_hour is None:
            self._meter = None
            return None
        self._meter = self._meter or Meter()
        if not (breach := self._meter.add(terms.to_host, step.work.seconds, size)):
            return None
        cause = f"brought device-to-host traffic to {breach.cause}"
        evidence = {**breach.evidence, "finding.policy.rule": terms.origin}
        return self._alarm(step, "limit", Confidence.HIGH, cause, evidence, step.start)

    def _unexplained(self, step: _Step, size: float, terms: Terms) -> Alarm | None:
        work = step.work
        over = size - _FACTOR * self._usual.expected(work)
        if over > _LEAST_BURST_BYTES and self._is_new_work(step):
            self._usual, self._excess = UsualOutflow(), None
        if work.launches and not self._usual.bytes_per:
            over = min(over, 0)
        if work.launches and over <= _LEAST_BURST_BYTES and not self._loading.is_under_way:
            self._usual.learn(work, size)
            self._training.add_usual_work(work, step.waiting_seconds, size)

        over -= self._loading.excuse(over)
        if over > _LEAST_BURST_BYTES and not terms.to_host.checkpoints:
            over -= self._learned.excuse(step.start, step.end, over, self._training_memory)
        elif work.launches:
            self._end_burst(step)
        return self._accumulate(step, over)

    def _is_new_work(self, step: _Step) -> bool:
        """The first requests after a warm-up, or an excess that has been reported for a day."""
        usual, work, excess = self._usual, step.work, self._excess
        if excess and excess.basis:
            return bool(work.launches) and step.end - excess.since > _DAY_SECONDS
        if not (work.launches and usual.bytes_per) or usual.learned_seconds > _YOUNG_SECONDS:
            return False
        was_mute = min(usual.input_rate, usual.bytes_per.seconds) < TRICKLE_RATE
        input_rate = work.to_device_bytes / work.seconds
        return was_mute and input_rate > _FACTOR * usual.input_rate + TRICKLE_RATE

    def _end_burst(self, step: _Step) -> None:
        burst, usual = self._learned.end_burst(self._threshold), self._usual
        if not burst or not usual.bytes_per or usual.learned_seconds > _YOUNG_SECONDS:
            return
        # A batch job that returns nothing else flushes its results like this from its start.
        is_brief = burst.seconds < _FLUSH_STEPS * step.work.seconds
        if is_brief and burst.size < self._threshold and usual.bytes_per.seconds < TRICKLE_RATE:
            self._flushed_bytes += burst.size

    @property
    def _training_memory(self) -> float:
        # What was allocated before the agent started is as unknown as the kernels' names are.
        memory = math.inf if self._has_unknown_kernels else self._memory
        return memory if self._training.is_likely else 0

    @property
    def _threshold(self) -> float:
        return max(self._memory * _SHARE_OF_MEMORY, _LEAST_BYTES)

    def _accumulate(self, step: _Step, over: float) -> Alarm | None:
        flush_rate = self._flushed_bytes / min(self._usual.learned_seconds + 1, _YOUNG_SECONDS)
        over -= (self._memory / _DAY_SECONDS + _FACTOR * flush_rate) * step.work.seconds
        excess = self._excess or _Excess(step.start, step.end)
        excess.size += over
        is_over = excess.basis and step.end - excess.latest > HOLD_SECONDS
        self._excess = excess if excess.size > 0 and not (is_over and over <= 0) else None
        if over <= 0 or excess.size < self._threshold:
            return None
        is_sudden = over >= self._threshold or step.end - excess.since <= _SPIKE_SECONDS
        excess.basis, excess.latest = excess.basis or ("spike" if is_sudden else "drain"), step.end
        return self._reported(step, excess, excess.basis)

    def _reported(self, step: _Step, excess: _Excess, basis: str) -> Alarm:
        burst, usual_rate = self._learned.burst, (self._usual.bytes_per or Work()).seconds
        is_endless = burst and burst.seconds > checkpoints.LONGEST_SECONDS
        may_be_training = self._has_unknown_kernels and not is_endless
        share = (
            f", {excess.size / self._memory:.0%} of its allocated memory" if self._memory else ""
        )
        cause = (
            f"copied {units.byte_size(excess.size)} more to the host than the workload's work "
            f"explains in {units.period(step.end - excess.since)}{share}, against a usual "
            f"{units.byte_rate(usual_rate)}"
        )
        evidence = {
            "finding.to_host.excess.bytes": round(excess.size),
            "finding.to_host.bytes_per_second": step.to_host_bytes / step.work.seconds,
            "finding.to_host.bytes_per_second.baseline": float(usual_rate),
        }
        confidence = Confidence.LOW if may_be_training else Confidence.MEDIUM
        return self._alarm(step, basis, confidence, cause, evidence, excess.since)

    def _alarm(
        self,
        step: _Step,
        basis: str,
        confidence: Confidence,
        cause: str,
        evidence: Evidence,
        since: float,
    ) -> Alarm:
        return Alarm(
            FindingType.DATA_EXFILTRATION,
            basis,
            confidence,
            step.copier or Caller(0, ""),
            cause,
            "check where the data went, then cut the workload off or, if this is a checkpoint, "
            "declare it in the policy",
            {**evidence, "finding.memory.bytes": round(self._memory) or None},
            since,
        )
