"""`host_copy_regression`: the same work now copies more to the host, and waits for it."""

import re
from collections.abc import Iterator

from otel_cuda.findings.case import Case
from otel_cuda.findings.changes import back_pressure_change, demand_change, signal_evidence
from otel_cuda.findings.evidence.lines import at, foremost, line_evidence
from otel_cuda.model import units
from otel_cuda.model.call_site import (
    Measure,
)
from otel_cuda.model.finding import Fault, Verdict

_LEAST_EXTRA_BYTES_PER_SECOND = 250e3
# Larger copies, as opposed to more of them, are a regression only once they outlast a checkpoint.
_BULK_COPY_BYTES = 4 << 20
_BULK_BYTES_PER_SECOND = 100e6
_CHECKPOINT_SECONDS = 180.0
# With no kernel names to go by, a running process that changes may only be in another phase.
_PHASE_SECONDS = 600.0
# A checkpoint is more than this.
_STEP_COPY_BYTES = 256 << 10
_STEP_BYTES_PER_SECOND = 20e6
# On a slow host, a checkpoint is too drawn out to be known by its rate.
_SAVING = re.compile("save|checkpoint")


def judge(case: Case) -> Iterator[Verdict]:
    history = case.history
    if not (usual := history.usual):
        return
    recent, before = history.recent, usual.typical
    factor = case.bar(2.5, 1.5)
    least_per_launch = usual.high.to_host_per_launch * factor
    least_rate = max(
        before.to_host_rate * case.bar(1.5, 1.0),
        before.to_host_rate + _LEAST_EXTRA_BYTES_PER_SECOND * case.bar(1, 0),
    )
    if recent.to_host_rate <= least_rate or any(
        sample.per_launch(sample.to_host_bytes) <= least_per_launch for sample in history.window
    ):
        return
    if recent.per_launch(recent.waiting_seconds) <= before.wait_per_launch * case.bar(1.15, 1.05):
        return

    version = recent.subject.version
    is_new_version = bool(version and usual.version and version != usual.version)
    # An evaluation runs only part of the kernels, and reads its results back.
    is_same_work = history.is_usual_work()
    if is_same_work is False and not is_new_version:
        return
    may_be_phase = is_same_work is None and history.has_own_pace
    copy_bytes = recent.to_host_bytes / max(recent.to_host_copies, 1)
    is_bulk = copy_bytes >= _BULK_COPY_BYTES or recent.to_host_rate >= _BULK_BYTES_PER_SECOND
    are_more = recent.per_launch(recent.to_host_copies) >= 2 * usual.high.to_host_copies_per_launch
    fits_a_step = copy_bytes <= _STEP_COPY_BYTES and recent.to_host_rate <= _STEP_BYTES_PER_SECOND
    is_bulk |= not (are_more or fits_a_step)
    site = foremost(recent.at_sites(Measure.TO_HOST))
    is_bulk |= bool(site and _SAVING.search(site.function))
    yield Verdict(
        Fault.APPLICATION,
        f"device-to-host traffic rose from {units.byte_rate(before.to_host_rate)} to "
        f"{units.byte_rate(recent.to_host_rate)}"
        f"{f' with version {version}' if is_new_version else ''}{at(site)}: "
        f"{back_pressure_change(recent.back_pressure, before.back_pressure)} while "
        f"{demand_change(recent.demand, history.expected_demand(usual))}",
        "look in the latest change for code that reads GPU values on the host, such as logging "
        "with .item() or .cpu()",
        {
            **line_evidence(site),
            **signal_evidence(history, usual),
            "finding.to_host.bytes_per_second": recent.to_host_rate,
            "finding.to_host.bytes_per_second.baseline": before.to_host_rate,
            "finding.to_host.copies_per_second": recent.to_host_copies / recent.seconds,
            "finding.version.baseline": usual.version if is_new_version else None,
        },
        since=recent.start,
        confirm_seconds=_PHASE_SECONDS if may_be_phase else _CHECKPOINT_SECONDS if is_bulk else 0,
    )
