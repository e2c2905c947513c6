"""What the metrics say of a workload that has opted out or ended: only its security findings."""

from collections.abc import Mapping

from otel_cuda.findings.finding import Finding
from otel_cuda.identity.workload import Workload
from otel_cuda.signals.interval import Interval, WorkloadInterval


class Disclosure:
    def __init__(self) -> None:
        self._exported: set[Workload] = set()
        self._kept: dict[str, WorkloadInterval] = {}
        """By instance: those whose series are open only for their findings."""

    def withhold(self, interval: Interval) -> list[WorkloadInterval]:
        """Take those that have opted out from the interval, once their series are closed."""
        withheld, shown = [], []
        for each in interval.workloads:
            if each.workload.opted_out and each.workload not in self._exported:
                withheld.append(each)
                continue
            each.last |= each.workload.opted_out
            (self._exported.discard if each.last else self._exported.add)(each.workload)
            shown.append(each)
        interval.workloads = shown
        return withheld

    def add_findings(
        self,
        interval: Interval,
        withheld: list[WorkloadInterval],
        findings: Mapping[str, list[Finding]],
    ) -> None:
        def labels(instance: str) -> list[tuple[str | None, str, str]]:
            return [(f.gpu, f.type, f.confidence or "") for f in findings.get(instance, ())]

        closed, shown = [], {each.instance for each in interval.workloads}
        for each in (*interval.workloads, *withheld):
            kept, has_ended = self._kept.pop(each.instance, None), not each.workload.processes
            # A container can call CUDA again, and a pod can become known late.
            if kept and (kept.workload is not each.workload or kept.resource != each.resource):
                kept.last, kept.security_findings = True, []
                closed.append(kept)
                if kept.workload is each.workload:
                    continue  # Its new series can begin only once the old ones are closed.
                kept = None
            each.security_findings = labels(each.instance)
            if each.instance not in shown:
                is_kept = bool(kept or each.security_findings)
            elif is_kept := bool(each.security_findings and each.last and has_ended):
                each.last = False
            if is_kept:
                self._kept[each.instance] = WorkloadInterval(
                    each.workload, each.resource, each.start_ns, 0, findings_only=True
                )
        for instance, kept in list(self._kept.items()):
            if instance not in shown:
                kept.security_findings = labels(instance)
                kept.last = not kept.security_findings
                interval.workloads.append(self._kept.pop(instance) if kept.last else kept)
        interval.workloads[:0] = closed
