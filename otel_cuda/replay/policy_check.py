"""`otel-cuda policy check`: what a policy would have said of a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from otel_cuda.config.policy.globs import plain_kernel
from otel_cuda.config.policy.model import Policy, Terms
from otel_cuda.config.thresholds import Thresholds
from otel_cuda.findings.engine import Engine
from otel_cuda.findings.rules.allow_list import allows_everything, is_forbidden
from otel_cuda.model.finding import Confidence, Event, Finding, FindingType
from otel_cuda.model.sample import Sample
from otel_cuda.replay.recorded_usage import RecordedUsage, Usage
from otel_cuda.replay.recording import Recording

_OF_LAUNCHES = (FindingType.UNAUTHORIZED_WORKLOAD, FindingType.CRYPTO_MINING)


@dataclass(frozen=True)
class Objection:
    type: str
    basis: str
    confidence: str
    text: str
    kernels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    workload: str
    rule: str | None
    """The file and line of the entry that applies."""
    objections: list[Objection]


def check_policy(policy: Policy, recording: Recording) -> list[Outcome]:
    """An outcome for each workload, those with objections first."""
    recorded, engine = RecordedUsage(recording), Engine(Thresholds(), policy)
    outflows: defaultdict[str, dict[str, Objection]] = defaultdict(dict)
    for event in _events(engine, recorded.moments()):
        if event.finding.type is FindingType.DATA_EXFILTRATION:
            objection = _objection(event.finding)
            outflows[event.finding.subject.instance].setdefault(objection.basis, objection)
    outcomes = []
    for instance, usage in recorded.by_instance.items():
        terms = policy.terms(usage.subject)
        objections = [
            *_of_launches(usage, policy),
            *_of_kernels(usage, terms),
            *outflows[instance].values(),
        ]
        outcomes.append(Outcome(usage.subject.name, terms.origin, objections))
    return sorted(outcomes, key=lambda outcome: (not outcome.objections, outcome.workload))


def _events(engine: Engine, moments: Iterable[list[Sample]]) -> Iterator[Event]:
    for samples in moments:
        yield from engine.observe(samples[0].end, samples)
    yield from engine.finish()


def _of_launches(usage: Usage, policy: Policy) -> Iterator[Objection]:
    """From its whole life as one sample, since only the lists of kernels have every name."""
    subject = replace(usage.subject, requested_gpu=usage.requested_gpu)
    kernels = Counter(sorted(usage.kernels))
    caller = replace(subject.as_caller, kernels=kernels, opaque_graph_launches=usage.has_launched)
    life = Sample(subject, None, 1, 1, callers=[caller])
    findings = (
        e.finding for e in Engine(Thresholds(), policy).observe(1, [life], [subject.instance])
    )
    return (_objection(finding) for finding in findings if finding.type in _OF_LAUNCHES)


def _of_kernels(usage: Usage, terms: Terms) -> Iterator[Objection]:
    if terms.kernels is None or allows_everything(terms.kernels):
        return
    kind = FindingType.UNAUTHORIZED_KERNEL
    if names := sorted({plain_kernel(n) for n in usage.kernels if is_forbidden(terms.kernels, n)}):
        counted = f"{len(names):,} kernels are" if len(names) > 1 else "1 kernel is"
        text = f"{counted} outside its allow-list."
        yield Objection(kind, "allow_list", Confidence.HIGH, text, names)
    for gap in usage.gaps:
        yield Objection(kind, "unverified", Confidence.LOW, f"Unverified. {gap}")


def _objection(finding: Finding) -> Objection:
    cause, basis = finding.verdict.cause, str(finding.verdict.evidence["finding.basis"])
    return Objection(
        finding.type, basis, finding.confidence or "", f"{cause[0].upper()}{cause[1:]}."
    )
