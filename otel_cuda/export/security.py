"""Runs the security rules on each interval, under the current policy."""

import functools
from collections.abc import Hashable, Iterable, Iterator

from otel_cuda.findings.finding import Event, Finding
from otel_cuda.findings.guard import Guard
from otel_cuda.findings.security.alarm import Sighting
from otel_cuda.findings.security.engine import SecurityEngine
from otel_cuda.identity.workload import Workload
from otel_cuda.policy.model import Policy
from otel_cuda.policy.reloading import PolicyFile
from otel_cuda.signals.interval import WorkloadInterval
from otel_cuda.signals.sample import Sample

_NO_POLICY = Policy()


class SecurityWatch:
    def __init__(self, policy_file: PolicyFile | None, *, enabled: bool) -> None:
        self._policy_file = policy_file
        self._enabled = enabled
        self._engine = SecurityEngine()
        self._guard = Guard()

    @property
    def policy_is_valid(self) -> bool | None:
        return self._policy_file.is_valid if self._policy_file else None

    @property
    def suppressed(self) -> int:
        return self._engine.suppressed

    def judge(
        self, now: float, workloads: list[tuple[WorkloadInterval, list[Sample]]], *, is_final: bool
    ) -> tuple[list[Event], dict[str, list[Finding]]]:
        """The new events, and the open findings by workload instance."""
        if not self._enabled:
            return [], {}
        policy = self._policy_file.policy if self._policy_file else _NO_POLICY
        observe = functools.partial(
            self._engine.observe, now, _sightings(workloads, is_final), policy
        )
        events = self._guard.run("security", observe) or []
        for workload, _ in workloads:
            if workload.last:
                self._engine.end(workload.instance)
        return events, self._engine.open_findings()


def _sightings(
    workloads: Iterable[tuple[WorkloadInterval, list[Sample]]], is_final: bool
) -> Iterator[Sighting]:
    for interval, samples in workloads:
        workload, is_last = interval.workload, interval.last or is_final
        for sample in samples:
            callers = interval.gpus[sample.gpu].callers.values()
            yield Sighting(sample, callers, workload.requested_gpu, _tenant(workload), is_last)


def _tenant(workload: Workload) -> Hashable:
    """A pod's namespace. Elsewhere the cgroup, which tells users' sessions and jobs apart."""
    placement = workload.placement
    return placement.pod.namespace if placement else tuple(workload.first.cgroup_paths)
