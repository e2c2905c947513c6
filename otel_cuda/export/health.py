"""The agent's own metrics, on a resource of their own."""

import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from otel_cuda.export import registry
from otel_cuda.export.attributes import SCOPE
from otel_cuda.export.ledger import Account, Statement
from otel_cuda.identity.resource import instance_id
from otel_cuda.signals.interval import Interval


@dataclass(frozen=True)
class Health:
    """The failures are totals since the agent started."""

    libraries: Mapping[str, int]
    attach_failures: int
    export_failures: Mapping[str, int]
    dropped_requests: Mapping[str, int] = field(default_factory=Counter)
    policy_is_valid: bool | None = None
    suppressed_findings: int = 0


class HealthAccount(Account):
    def __init__(self, node: Mapping[str, str], *, delta: bool) -> None:
        resource = {
            **node,
            "service.name": SCOPE.name,
            "service.version": SCOPE.version,
            "service.instance.id": instance_id(f"{node['host.name']}/{os.getpid()}/{SCOPE.name}"),
        }
        super().__init__(resource, time.time_ns(), delta=delta)
        self._previous = Health({}, 0, Counter())

    def enter(self, interval: Interval, health: Health) -> None:
        previous, self._previous = self._previous, health
        self.set(
            registry.WORKLOADS, sum(not (w.last or w.findings_only) for w in interval.workloads)
        )
        if health.policy_is_valid is not None:
            self.set(registry.POLICY_VALID, int(health.policy_is_valid))
        suppressed = health.suppressed_findings - previous.suppressed_findings
        self.add(registry.FINDINGS_SUPPRESSED, suppressed)
        for role, count in health.libraries.items():
            self.set(registry.LIBRARIES, count, role)
        for name, share in interval.map_fill.items():
            self.set(registry.MAP_FILL, share, name)
        for kind, count in interval.losses.items():
            self.add(registry.LOSSES, count, kind)
        self.add(registry.ATTACH_FAILURES, health.attach_failures - previous.attach_failures)
        for signal, total in health.export_failures.items():
            self.add(registry.EXPORT_FAILURES, total - previous.export_failures[signal], signal)
        for signal, total in health.dropped_requests.items():
            self.add(registry.EXPORT_DROPPED, total - previous.dropped_requests[signal], signal)

    def close_period(self, end_ns: int) -> Statement:
        statement = super().close_period(end_ns)
        for series in statement.points.values():
            for point in series.values():
                # The wall clock may have been set back to before the agent started.
                point.start_ns = min(point.start_ns, end_ns)
        return statement
