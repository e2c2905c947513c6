"""Opens and resolves security findings, and rations their events."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from otel_cuda.findings.finding import Event, Finding, FindingType
from otel_cuda.findings.security.alarm import HOLD_SECONDS, Alarm, Confidence, Sighting
from otel_cuda.findings.security.rules import Rules
from otel_cuda.policy.model import Policy

WORKLOAD_BURST, WORKLOAD_SECONDS = 3, 60.0
TENANT_BURST, TENANT_SECONDS = 40, 2.0
MAX_ENDED_WORKLOADS = 128
_REMEMBERED_NEWS = 32
_RANKS = {confidence: rank for rank, confidence in enumerate(Confidence)}


class _Ration:
    """So many events at once, and then one in so many seconds."""

    def __init__(self, burst: int, seconds: float) -> None:
        self._burst, self._seconds = burst, seconds
        self.spent = self._time = 0.0

    def has_room(self, now: float) -> bool:
        self.spent = max(self.spent - max(now - self._time, 0) / self._seconds, 0)
        self._time = now
        return self.spent <= self._burst - 1


@dataclass(eq=False)
class _Open:
    finding: Finding
    rank: int = 0
    told: deque[Hashable] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_NEWS))
    untold: Hashable = None
    """News that waits for the ration."""


@dataclass(eq=False)
class _Docket:
    """One workload's open findings. A doubtful one stands apart, so that it masks no other."""

    tenant: Hashable
    findings: dict[tuple[str | None, FindingType, bool], _Open] = field(default_factory=dict)
    rations: defaultdict[FindingType, _Ration] = field(
        default_factory=lambda: defaultdict(lambda: _Ration(WORKLOAD_BURST, WORKLOAD_SECONDS))
    )


class SecurityEngine:
    def __init__(self) -> None:
        self.suppressed = 0
        """Findings that ended with no event."""
        self._rules: dict[str, defaultdict[str | None, Rules]] = {}
        self._dockets: dict[str, _Docket] = {}
        self._tenants: dict[Hashable, _Ration] = {}

    def observe(self, now: float, sightings: Iterable[Sighting], policy: Policy) -> list[Event]:
        """Call at every reading, even with no sightings, as findings outlive their workloads."""
        ended = set()
        for sighting in sightings:
            instance, gpu = sighting.sample.key
            rules = self._rules.setdefault(instance, defaultdict(Rules))[gpu]
            alarms = rules.judge(sighting, policy)
            for alarm in sorted(alarms, key=lambda alarm: _RANKS[alarm.confidence]):
                self._affirm(alarm, sighting)
            if sighting.is_last:
                ended.add(instance)
        for instance in ended:
            self.end(instance)
        return [*self._announce(now), *self._resolve(now)]

    def end(self, instance: str) -> None:
        self._rules.pop(instance, None)

    def open_findings(self) -> dict[str, list[Finding]]:
        """By workload instance, whether or not their events have been sent."""
        return {
            instance: [each.finding for each in docket.findings.values()]
            for instance, docket in self._dockets.items()
        }

    def _affirm(self, alarm: Alarm, sighting: Sighting) -> None:
        sample, verdict, rank = sighting.sample, alarm.verdict, _RANKS[alarm.confidence]
        docket = self._dockets.setdefault(sample.subject.instance, _Docket(sighting.tenant))
        key = (sample.gpu, alarm.type, alarm.confidence is Confidence.LOW)
        new = Finding(alarm.type, sample.subject, sample.gpu, verdict, alarm.since, 0, sample.end)
        each = docket.findings.setdefault(key, _Open(new, rank))
        finding, is_news = each.finding, alarm.news not in each.told
        # What is new, or has yet to be told, is not replaced by what has been.
        if each.untold is None:
            is_better = is_news or (rank <= each.rank and finding.last_seen != sample.end)
        else:
            is_better = is_news and rank <= each.rank and finding.last_seen != sample.end
        if is_better:
            finding.subject, finding.verdict, each.rank = sample.subject, verdict, rank
            each.untold = alarm.news if is_news else None
        finding.last_seen = sample.end

    def _announce(self, now: float) -> Iterator[Event]:
        waiting = [
            (each, docket)
            for docket in self._dockets.values()
            for each in docket.findings.values()
            if each.untold is not None
        ]
        for each, docket in sorted(waiting, key=lambda pair: (bool(pair[0].told), pair[0].rank)):
            shared = self._tenants.setdefault(docket.tenant, _Ration(TENANT_BURST, TENANT_SECONDS))
            # A finding's first event is free for its workload: it has one per type and GPU.
            rations = [shared, docket.rations[each.finding.type]] if each.told else [shared]
            if all(ration.has_room(now) for ration in rations):
                for ration in rations:
                    ration.spent += 1
                yield Event(each.finding, "updated" if each.told else "opened", now)
                each.told.append(each.untold)
                each.untold = None
        self._tenants = {t: r for t, r in self._tenants.items() if not r.has_room(now) or r.spent}

    def _resolve(self, now: float) -> Iterator[Event]:
        crowded = set(self._crowded_out())
        for instance, docket in list(self._dockets.items()):
            for key, each in list(docket.findings.items()):
                finding = each.finding
                finding.last_seen = min(finding.last_seen, now)  # The clock may be set back.
                if now - finding.last_seen >= HOLD_SECONDS or instance in crowded:
                    del docket.findings[key]
                    finding.resolved = now
                    self.suppressed += not each.told
                    if each.told:
                        yield Event(finding, "resolved", now)
            if not docket.findings:
                del self._dockets[instance]

    def _crowded_out(self) -> Iterator[str]:
        """Ended workloads beyond the limit: the oldest of whichever tenant has the most."""
        ended: defaultdict[Hashable, deque[str]] = defaultdict(deque)
        for instance, docket in self._dockets.items():
            if instance not in self._rules:
                ended[docket.tenant].append(instance)
        sizes = Counter({tenant: len(instances) for tenant, instances in ended.items()})
        for _ in range(sizes.total() - MAX_ENDED_WORKLOADS):
            tenant = max(sizes, key=sizes.__getitem__)
            sizes[tenant] -= 1
            yield ended[tenant].popleft()
