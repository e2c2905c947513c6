"""The rules run over a whole stretch of history, with a bounded summary of each workload."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cuda.findings.changes import notable_changes
from otel_cuda.findings.engine import Engine
from otel_cuda.findings.finding import Event, Finding
from otel_cuda.findings.thresholds import Thresholds
from otel_cuda.signals.sample import Key, Sample, combined

_MAX_POINTS = 256
_MAX_FINDINGS = 50
# A workload that has missed this many samples at the end of the history is gone.
_MISSED_SAMPLES = 2.5
_LEAST_SILENCE_SECONDS = 10.0


class TimePoint(NamedTuple):
    end: float
    seconds: float
    demand: float
    back_pressure: float
    contention: float
    to_host_rate: float
    cpu_denied: float


@dataclass(eq=False)
class Story:
    """One workload on one GPU, from its first sample to its last."""

    total: Sample
    latest: Sample
    timeline: list[TimePoint] = field(default_factory=list)
    """Thinned to a bounded number of points."""
    findings: list[Finding] = field(default_factory=list)
    """The most urgent first."""
    changes: list[str] = field(default_factory=list)
    """What differs from the baseline at the end, where no finding says why."""
    has_baseline: bool = False
    has_signals: bool = True
    """False where only findings were recorded, as of a pod that opted out."""
    ended: bool = False
    _least_point_seconds: float = 0

    @property
    def rank(self) -> tuple[object, ...]:
        if self.findings:
            return 0, *self.findings[0].urgency
        return 1, not self.changes, self.ended, -self.total.back_pressure

    def plot(self, sample: Sample) -> None:
        point = TimePoint(
            sample.end,
            sample.seconds,
            sample.demand,
            sample.back_pressure,
            sample.contention,
            sample.to_host_rate,
            sample.cpu_denied,
        )
        if self.timeline and self.timeline[-1].seconds < self._least_point_seconds:
            point = _joined(self.timeline.pop(), point)
        self.timeline.append(point)
        if len(self.timeline) == _MAX_POINTS:
            self.timeline = list(map(_joined, self.timeline[::2], self.timeline[1::2]))
            self._least_point_seconds = 0.95 * self.total.seconds / len(self.timeline)


@dataclass(frozen=True)
class Review:
    start: float
    end: float
    stories: list[Story]
    """The most urgent first."""

    @property
    def findings(self) -> list[Finding]:
        found = (finding for story in self.stories for finding in story.findings)
        return sorted(found, key=lambda finding: finding.urgency)


def review(
    moments: Iterable[list[Sample]], thresholds: Thresholds, reported: Iterable[Finding] = ()
) -> Review:
    """`moments` are as `Engine.observe` takes them. `reported` are the agent's own security
    findings, and are read after them."""
    engine = Engine(thresholds)
    stories: dict[Key, Story] = {}

    def note(events: list[Event]) -> None:
        for event in events:
            if event.state == "opened":
                findings = stories[event.finding.subject.instance, event.finding.gpu].findings
                findings[:] = [*findings, event.finding][-_MAX_FINDINGS:]

    for samples in moments:
        for sample in samples:
            if story := stories.get(sample.key):
                story.total, story.latest = combined([story.total, sample]), sample
            else:
                story = stories[sample.key] = Story(sample, sample)
            story.plot(sample)
        note(engine.observe(samples))

    end = max((story.latest.end for story in stories.values()), default=0)
    for key, story in stories.items():
        history = engine.history(key)
        spacing = max(s.seconds for s in [story.latest, *(history.window if history else ())])
        silence = end - story.latest.end
        story.ended = silence > max(_LEAST_SILENCE_SECONDS, _MISSED_SAMPLES * spacing)
        story.has_baseline = not history or history.baseline.usual is not None
        note(engine.finish(key))
        if history and not story.ended and not any(f.is_open for f in story.findings):
            story.changes = notable_changes(history)
    for key, story in stories.items():
        if story.ended:
            note(engine.end(key))
    for finding in reported:
        _add_reported(stories, finding)
        end = max(end, finding.last_seen)
    for story in stories.values():
        story.findings.sort(key=lambda finding: finding.urgency)
    start = min(
        (story.timeline[0].end - story.timeline[0].seconds for story in stories.values()), default=0
    )
    return Review(start, end, sorted(stories.values(), key=lambda story: story.rank))


def _add_reported(stories: dict[Key, Story], finding: Finding) -> None:
    key = (finding.subject.instance, finding.gpu)
    if key not in stories:
        blank = Sample(finding.subject, finding.gpu, finding.began + 1, 1)
        stories[key] = Story(blank, blank, has_signals=False)
        stories[key].plot(blank)
    story = stories[key]
    story.findings[:] = [*story.findings, finding][-_MAX_FINDINGS:]


def _joined(first: TimePoint, second: TimePoint) -> TimePoint:
    seconds = first.seconds + second.seconds
    pairs = zip(first[2:], second[2:], strict=True)
    means = ((a * first.seconds + b * second.seconds) / seconds for a, b in pairs)
    return TimePoint(second.end, seconds, *means)
