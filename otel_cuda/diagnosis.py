"""`otel-cuda diagnose` and `report`: from past history, through the rules, to a view."""

import json
import logging
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from otel_cuda.errors import UserError
from otel_cuda.findings.comparison import compare
from otel_cuda.findings.review import Review, review
from otel_cuda.findings.thresholds import Thresholds
from otel_cuda.replay.prometheus_api import PrometheusApi
from otel_cuda.replay.prometheus_signals import PrometheusSignals
from otel_cuda.replay.recorded_findings import RecordedFindings
from otel_cuda.replay.recorded_signals import recorded_moments
from otel_cuda.replay.recorded_traces import slowest_traces
from otel_cuda.replay.recording import Recording
from otel_cuda.text import inert
from otel_cuda.views import diagnosis, diagnosis_json
from otel_cuda.views.printing import show
from otel_cuda.views.progress import progress
from otel_cuda.views.report import report_page

log = logging.getLogger(__name__)

_TRACES = 5
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_SINCE_SECONDS = 31 * 86400


@dataclass(frozen=True)
class PrometheusQuery:
    """As the user wrote it."""

    url: str
    headers: tuple[str, ...]
    matches: tuple[str, ...]
    since: str | None
    until: str | None


def review_recording(path: Path, thresholds: Thresholds) -> tuple[Review, list[str]]:
    """Returns the warnings too."""
    with progress("Reading signals") as on_progress:
        recording, reported = Recording(path, on_progress), RecordedFindings()
        history = review(recorded_moments(recording, reported), thresholds, reported.findings)
    if reported.left_out:
        recording.warnings.append(f"Its last {reported.left_out:,} security events are left out.")
    return history, recording.warnings


def review_prometheus(
    query: PrometheusQuery, thresholds: Thresholds, *, with_kernels: bool
) -> tuple[Review, list[str]]:
    end = _moment(query.until) if query.until else time.time()
    start = end - _seconds(query.since or "1h")
    api = PrometheusApi(query.url, query.headers)
    signals = PrometheusSignals(api, query.matches, with_kernels=with_kernels)
    with progress("Querying") as on_progress:
        moments = signals.moments(start, end, on_progress)
        return review(moments, thresholds, signals.security_findings(start, end)), api.warnings


def show_review(
    history: Review, warnings: list[str], pair: tuple[str, str] | None, *, limit: int, as_json: bool
) -> None:
    _warn(warnings)
    compared = compare(history, *pair) if pair else None
    if not as_json:
        view = diagnosis.comparison(compared) if compared else diagnosis.diagnosis(history, limit)
        show(view, Console())
    elif compared:
        print(json.dumps({**diagnosis_json.comparison_document(compared), "warnings": warnings}))
    else:
        print(json.dumps({**diagnosis_json.diagnosis_document(history), "warnings": warnings}))


def write_report(path: Path, output: Path | None, thresholds: Thresholds) -> Path:
    if path.exists() and not path.is_file():
        raise UserError(f"{inert(str(path))} is not a file. Give a recording that can be reread.")
    history, warnings = review_recording(path, thresholds)
    output = output or path.with_suffix(".html")
    if output.exists() and output.samefile(path):
        raise UserError("The page would replace the recording. Give --output another file.")
    _warn(warnings)
    with progress("Reading traces, twice") as on_progress:
        traces = slowest_traces(Recording(path, on_progress), _TRACES)
    try:
        output.write_text(report_page(inert(path.name), history, traces, warnings), "utf-8")
    except OSError as error:
        problem = f"Cannot write {inert(str(output))}: {error.strerror}."
        raise UserError(f"{problem} Give --output a file you can write.") from None
    return output


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


def _seconds(text: str) -> float:
    parts = re.findall(r"(\d{1,9})([smhd])", text) if re.fullmatch(r"(\d+[smhd])+", text) else []
    if not 0 < (seconds := sum(int(n) * _UNIT_SECONDS[u] for n, u in parts)) <= _MAX_SINCE_SECONDS:
        raise UserError(f'--since is "{inert(text, 80)}". Give 31d or less, such as 30m or 1h30m.')
    return seconds


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        message = f'--until is "{inert(text, 80)}". Give a time such as 2026-03-14T09:30.'
        raise UserError(message) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
