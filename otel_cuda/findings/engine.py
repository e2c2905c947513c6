"""Keeps the histories, runs the rules over them, and opens and resolves findings."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from otel_cuda.findings.baseline import Baseline
from otel_cuda.findings.case import Case
from otel_cuda.findings.finding import Event, Finding, FindingType, Verdict
from otel_cuda.findings.guard import Guard
from otel_cuda.findings.history import History
from otel_cuda.findings.rules import RULES, Rule
from otel_cuda.findings.thresholds import Thresholds
from otel_cuda.signals.sample import Key, Sample

_RESOLVE_SECONDS = 30.0
_SILENT_SECONDS = 300.0
_SILENT_SAMPLES = 3
_SWEEP_SECONDS = 60.0
# Long enough for a nightly Job to find the baseline of its last run.
_BASELINE_SECONDS = 48 * 3600.0
_MAX_UNUSED_BASELINES = 128


@dataclass(eq=False)
class _Track:
    history: History
    findings: dict[FindingType, Finding] = field(default_factory=dict)
    """Open, or waiting to be confirmed."""


class Engine:
    """Time comes only from the samples, so a replay concludes what the agent would have."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._tracks: dict[Key, _Track] = {}
        self._by_gpu: dict[str, list[History]] = {}
        self._baselines: dict[tuple[str, ...], Baseline] = {}
        self._swept = 0.0
        self._guard = Guard()

    def observe(self, samples: Iterable[Sample]) -> list[Event]:
        """Take the samples of one moment: at most one for each workload and GPU."""
        moved, now = [], self._swept
        for sample in samples:
            track, now = self._tracks.get(sample.key) or self._begin(sample), sample.end
            track.history.baseline.last_used = now
            if track.history.add(sample):
                moved.append(track)
        for track in moved:
            track.history.baseline.settle()
        events = [event for track in moved for event in self._judge(track)]
        is_crowded = len(self._baselines) > len(self._tracks) + 2 * _MAX_UNUSED_BASELINES
        if is_crowded or abs(now - self._swept) >= _SWEEP_SECONDS:
            events += self._sweep(now)
        return events

    def finish(self, key: Key) -> list[Event]:
        """Judge the last moments of a history, which are too short to have been judged yet."""
        track = self._tracks.get(key)
        return list(self._judge(track)) if track and track.history.advance() else []

    def end(self, key: Key) -> list[Event]:
        """The workload is gone, and its findings with it. Its owner's baseline stays."""
        events = self.finish(key)
        if track := self._tracks.pop(key, None):
            if gpu := key[1]:
                self._by_gpu[gpu].remove(track.history)
                if not self._by_gpu[gpu]:
                    del self._by_gpu[gpu]
            for finding in track.findings.values():
                if finding.is_open:
                    finding.resolved = track.history.latest.end
                    events.append(Event(finding, "resolved", finding.resolved))
        return events

    def open_findings(self, key: Key) -> list[Finding]:
        track = self._tracks.get(key)
        return [f for f in track.findings.values() if f.is_open] if track else []

    def history(self, key: Key) -> History | None:
        return self._tracks[key].history if key in self._tracks else None

    def _begin(self, first: Sample) -> _Track:
        baseline = self._baselines.setdefault(first.subject.family, Baseline())
        track = self._tracks[first.key] = _Track(History(first, baseline))
        if first.gpu:
            self._by_gpu.setdefault(first.gpu, []).append(track.history)
        return track

    def _judge(self, track: _Track) -> Iterator[Event]:
        history = track.history
        on_gpu = self._by_gpu.get(history.recent.gpu or "", ())
        neighbours = [other for other in on_gpu if other is not history]
        is_explained = False
        for rule in RULES:
            finding = track.findings.get(rule.type)
            is_open = bool(finding and finding.is_open)
            case = Case(history, neighbours, self._thresholds, is_open, is_explained)
            verdict = self._guard.run(rule.type, functools.partial(rule.judge, case))
            if verdict:
                yield from self._affirm(track, rule, verdict)
            elif finding:
                yield from self._doubt(track, finding)
            is_explained |= rule.explains_slowness and rule.type in track.findings

    def _affirm(self, track: _Track, rule: Rule, verdict: Verdict) -> Iterator[Event]:
        recent = track.history.recent
        new = Finding(rule.type, recent.subject, recent.gpu, verdict, verdict.since, recent.end)
        finding = track.findings.setdefault(rule.type, new)
        finding.verdict, finding.last_seen = verdict, recent.end
        if recent.end - finding.began < rule.abnormal_seconds:
            track.history.mark_suspect()
        # The first window may hold only a moment of the symptom at either end.
        lasted = recent.start - finding.began
        if finding.opened is None and (
            not verdict.confirm_seconds or lasted >= verdict.confirm_seconds
        ):
            finding.opened = recent.end
            yield Event(finding, "opened", recent.end)

    def _doubt(self, track: _Track, finding: Finding) -> Iterator[Event]:
        recent = track.history.recent
        if not finding.is_open:
            del track.findings[finding.type]
        # One odd sample spoils every window that holds it, so the quiet must outlast a window.
        elif recent.end - finding.last_seen >= max(_RESOLVE_SECONDS, recent.seconds + 1):
            del track.findings[finding.type]
            finding.resolved = recent.end
            yield Event(finding, "resolved", recent.end)

    def _sweep(self, now: float) -> list[Event]:
        self._swept, events = now, []
        for key, track in list(self._tracks.items()):
            latest = track.history.latest
            if now - latest.end > max(_SILENT_SECONDS, _SILENT_SAMPLES * latest.seconds):
                events += self.end(key)
        in_use = {track.history.latest.subject.family for track in self._tracks.values()}
        unused = sorted(self._baselines.keys() - in_use, key=self._worth, reverse=True)
        for place, family in enumerate(unused):
            is_old = now - self._baselines[family].last_used > _BASELINE_SECONDS
            if is_old or place >= _MAX_UNUSED_BASELINES:
                del self._baselines[family]
        return events

    def _worth(self, family: tuple[str, ...]) -> tuple[bool, float]:
        baseline = self._baselines[family]
        return baseline.usual is not None, baseline.last_used
