"""`otel-cuda policy check`: what a policy would have said of a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from otel_cuda.findings.finding import FindingType
from otel_cuda.findings.security import workload
from otel_cuda.findings.security.alarm import Alarm, Confidence, Sighting
from otel_cuda.findings.security.allow_list import allows_everything, is_forbidden
from otel_cuda.findings.security.exfiltration import Exfiltration
from otel_cuda.findings.security.mining import Mining
from otel_cuda.policy.globs import plain_kernel
from otel_cuda.policy.model import Policy, Terms
from otel_cuda.replay.recorded_usage import RecordedUsage, Usage
from otel_cuda.replay.recording import Recording
from otel_cuda.signals.caller import Caller
from otel_cuda.signals.sample import Key, Sample
from otel_cuda.views.policy_check import Objection, Outcome
from otel_cuda.views.progress import progress


@dataclass
class _Watched:
    rule: Exfiltration
    terms: Terms
    kernels_seen: int = 0


def check_policy(policy: Policy, path: Path) -> tuple[list[Outcome], list[str]]:
    """An outcome for each workload, those with objections first, and the warnings."""
    with progress("Reading") as on_progress:
        recording = Recording(path, on_progress)
        recorded = RecordedUsage(recording)
        outflows = _outflows(recorded, policy)
    outcomes = []
    for instance, usage in recorded.by_instance.items():
        terms = policy.terms(usage.subject)
        objections = [*_of_launches(usage, terms), *outflows[instance].values()]
        outcomes.append(Outcome(usage.subject.name, terms.origin, len(usage.kernels), objections))
    return sorted(outcomes, key=lambda o: (not o.objections, o.workload)), recording.warnings


def _outflows(recorded: RecordedUsage, policy: Policy) -> dict[str, dict[str, Objection]]:
    """By instance and basis, the first of each."""
    watched: dict[Key, _Watched] = {}
    found: dict[str, dict[str, Objection]] = defaultdict(dict)
    for sample, is_last in _with_ends(recorded.samples()):
        usage = recorded.by_instance[sample.subject.instance]
        if not (each := watched.get(sample.key)):
            each = watched[sample.key] = _Watched(Exfiltration(), policy.terms(usage.subject))
        caller = _caller(usage)
        caller.to_host_bytes = sample.to_host_bytes
        if (count := len(usage.listed) + len(usage.counted)) != each.kernels_seen:
            each.kernels_seen, caller.kernels = count, Counter(usage.kernels)
        for alarm in each.rule.judge(Sighting(sample, [caller], is_last=is_last), each.terms):
            found[sample.subject.instance].setdefault(alarm.basis, _objection(alarm))
    return found


def _with_ends(samples: Iterator[Sample]) -> Iterator[tuple[Sample, bool]]:
    """Each sample, and whether it is the last of its workload and GPU."""
    latest: dict[Key, Sample] = {}
    for sample in samples:
        if before := latest.get(sample.key):
            yield before, False
        latest[sample.key] = sample
    yield from ((sample, True) for sample in latest.values())


def _of_launches(usage: Usage, terms: Terms) -> Iterator[Objection]:
    caller = _caller(usage)
    caller.kernels = Counter(sorted(usage.kernels))
    caller.opaque_graph_launches = usage.has_launched
    sighting = Sighting(Sample(usage.subject, None, 1, 1), [caller], usage.requested_gpu)
    yield from map(_objection, workload.judge(sighting, terms))
    yield from map(_objection, Mining().judge(sighting, terms))
    if terms.kernels is None or allows_everything(terms.kernels):
        return
    kind = FindingType.UNAUTHORIZED_KERNEL
    if names := sorted({plain_kernel(n) for n in usage.kernels if is_forbidden(terms.kernels, n)}):
        counted = f"{len(names):,} kernels are" if len(names) > 1 else "1 kernel is"
        text = f"{counted} outside its allow-list."
        yield Objection(kind, "allow_list", Confidence.HIGH, text, names)
    for gap in usage.gaps:
        yield Objection(kind, "unverified", Confidence.LOW, f"Unverified. {gap}")


def _caller(usage: Usage) -> Caller:
    """A recording has a container's processes as one."""
    resource = usage.subject.resource
    pid, executable = resource.get("process.pid"), resource.get("process.executable.name", "")
    return Caller(pid if isinstance(pid, int) else 0, str(executable))


def _objection(alarm: Alarm) -> Objection:
    cause = alarm.verdict.cause
    return Objection(alarm.type, alarm.basis, alarm.confidence, f"{cause[0].upper()}{cause[1:]}.")
