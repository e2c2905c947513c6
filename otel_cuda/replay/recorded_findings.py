"""The security findings in a recording.

They are read and not worked out again, as the agent judged each process, and under its policy.
"""

from otel_cuda.export.registry import HW_ID
from otel_cuda.findings.finding import Fault, Finding, FindingType, Verdict
from otel_cuda.replay import otlp_json
from otel_cuda.signals.subject import Subject
from otel_cuda.text import MAX_SENTENCE_LENGTH, inert

_MAX_FINDINGS = 20_000
_MAX_FIGURES = 32
_LONGEST_SECONDS = 1e9
_NOT_EVIDENCE = {"event.name", HW_ID}
_NOT_EVIDENCE |= {f"finding.{n}" for n in ("type", "state", "fault", "owner", "duration.seconds")}


class RecordedFindings:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.left_out = 0
        self._open: dict[tuple[object, ...], Finding] = {}

    def add(self, subject: Subject, record: otlp_json.LogRecord) -> None:
        event, time = otlp_json.figures(record.attributes), record.time
        kind = next((kind for kind in FindingType if kind == event.get("finding.type")), None)
        if event.get("finding.fault") != Fault.SECURITY or not kind or not time:
            return
        gpu, lasted = str(event.get(HW_ID, "")) or None, event.get("finding.duration.seconds")
        lasted = lasted if isinstance(lasted, int | float) and 0 < lasted < _LONGEST_SECONDS else 0
        is_resolved = event.get("finding.state") == "resolved"
        verdict = _verdict(record.text, event, max(time - lasted, 0), is_resolved=is_resolved)
        key = (subject.instance, gpu, kind, event.get("finding.confidence") == "low")
        if not (finding := self._open.get(key)):
            if len(self.findings) == _MAX_FINDINGS:
                self.left_out += 1
                return
            finding = Finding(kind, subject, gpu, verdict, verdict.since, time, opened=time)
            self._open[key] = finding
            self.findings.append(finding)
        finding.last_seen = min(finding.began + lasted, time)
        if is_resolved:
            self._open.pop(key).resolved = time
        else:
            finding.verdict = verdict


def _verdict(
    body: str, event: dict[str, str | float], since: float, *, is_resolved: bool
) -> Verdict:
    sentence = inert(body, MAX_SENTENCE_LENGTH).removesuffix(".")
    if is_resolved:
        cause, next_step = sentence.partition(": ")[2], "it began before the recording"
    else:
        cause, _, next_step = sentence.rpartition("; ")
    cause = cause or sentence or "the event has no text"
    evidence = dict([item for item in event.items() if item[0] not in _NOT_EVIDENCE][:_MAX_FIGURES])
    return Verdict(Fault.SECURITY, cause[0].lower() + cause[1:], next_step, evidence, since)
