"""The summary that `run` ends with, for a screen and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from otel_cuda.findings.profile import Bound, Profile, Profiles
from otel_cuda.libraries.kernel_names import short_kernel
from otel_cuda.model import units
from otel_cuda.model.call_site import Measure
from otel_cuda.model.finding import Finding, FindingType
from otel_cuda.model.sample import Sample, largest
from otel_cuda.model.text import inert
from otel_cuda.views.diagnosis_json import finding_document

_ROWS = 3
_OF_PEERS = (FindingType.STRAGGLER, FindingType.COLLECTIVE_HANG)


@dataclass(frozen=True)
class RunSummary:
    profiles: Profiles
    findings: Sequence[Finding]

    @property
    def main(self) -> Profile | None:
        return next(iter(self.profiles.busiest_first), None)

    def verdict(self, profile: Profile) -> tuple[Bound, str]:
        steady = profile.steady
        if peer := next((each for each in self.findings if each.type in _OF_PEERS), None):
            rank = peer.verdict.evidence.get("gpu.job.rank")
            whom = "its peers" if rank is None else f"rank {rank}"
            return Bound.PEER, f"Bound by a peer: the job waits for {whom}."
        waits, loads = f"{steady.back_pressure:.0%} of the time", f"{profile.input_share:.0%}"
        peers = " or its peers" if steady.collectives else ""
        copied = units.byte_rate(steady.to_host_rate + steady.to_device_rate)
        launches = f"{units.rate(steady.demand)} a second"
        sentences = {
            Bound.GPU: f"Bound by the GPU{peers}: it waits {waits}.",
            Bound.INPUT: f"Bound by input: it waits for data about {loads} of the time.",
            Bound.COPIES: f"Bound by copies: it moves {copied}.",
            Bound.LAUNCHES: f"Bound by launches: {launches}, and it waits only {waits}.",
            Bound.HOST: f"Bound by its own code, or idle: it waits for the GPU only {waits}.",
        }
        return profile.bound, sentences[profile.bound]


def screen(summary: RunSummary) -> Group:
    if not (main := summary.main):
        return Group(Text("No CUDA call was seen. `otel-cuda doctor` says what can be traced."))
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column()
    for name, text in _rows(summary, main):
        style, is_list = "red" if name in ("Errors", "Finding") else "", "\n" in text
        table.add_row(name, Text(text, style, no_wrap=is_list, overflow="ellipsis"))
    total, others = main.total, len(summary.profiles.busiest_first) - 1
    about = f"{total.subject.name} on {units.short_gpu(total.gpu)}, {units.period(total.seconds)}"
    about += f", the busiest of {others + 1}" if others else ""
    return Group(Text(f"\n{about}", "dim"), Text(summary.verdict(main)[1], "bold"), table)


def _rows(summary: RunSummary, main: Profile) -> Iterator[tuple[str, str]]:
    steady, total = main.steady, main.total
    shares = (f"{share:.0%} {name}" for name, share in time_shares(main).items() if share >= 0.005)
    yield "Time", ", ".join(shares)
    if busy := min((steady.sm_seconds or steady.pending_seconds) / steady.seconds, 1):
        sampled = f"{busy:.0%} of the time, by NVML's samples"
        bounded = f"at most {busy:.0%} of the time, from first launches to the ends of waits"
        yield "On the GPU", sampled if steady.sm_seconds else bounded
    if step := main.step_time:
        typical, least, most = (units.duration(each * 1e9) for each in step)
        spread = f" ({least} to {most})" if least != most else ""
        launches = steady.launches / steady.steps
        yield "Step", f"about {typical}{spread}, with {launches:,.0f} launches"
    waits = total.at_sites(Measure.WAITS)
    if lines := [
        f"{units.duration(seconds * 1e9):>9} in {waits.get(site, 0):>6,.0f} waits  {site}"
        for site, seconds in largest(total.at_sites(Measure.WAIT_TIME), _ROWS)
    ]:
        yield "Lines", "\n".join(lines)
    if kernels := [
        f"{count:>9,.0f} launches  {inert(short_kernel(name), 56)}"
        for name, count in largest(total.kernels, _ROWS)
    ]:
        yield "Kernels", "\n".join(kernels)
    limit = f" of {units.byte_size(total.capacity_bytes)}" if total.capacity_bytes else ""
    copies = (
        f"{units.byte_size(total.to_device_bytes)} in, {units.byte_size(total.to_host_bytes)} out"
    )
    yield "Memory", f"{units.byte_size(main.peak_bytes)}{limit} at the peak; copied {copies}"
    if errors := summary.profiles.errors.most_common(_ROWS):
        yield "Errors", ", ".join(f"{count:,.0f} {inert(name)}" for name, count in errors)
    for finding in summary.findings[:_ROWS]:
        yield "Finding", f"{finding.type}: {inert(finding.verdict.cause, 200)}"
    if not summary.findings:
        yield "Findings", "none" if errors else "none, and no errors"
    if total.probe_seconds:
        cost = f"about {units.duration(total.probe_seconds * 1e9)} of host time"
        share = steady.probe_seconds / steady.seconds
        yield "Tracing", f"{cost}, {share:.1%} of its steady running"


def time_shares(profile: Profile) -> dict[str, float]:
    waiting = profile.steady.back_pressure
    loading = min(profile.input_share, 1 - waiting)
    return {
        "waiting for the GPU": waiting,
        "waiting for input": loading,
        "on the host": 1 - waiting - loading,
    }


def document(summary: RunSummary) -> dict[str, Any]:
    main = summary.main
    bound, verdict = summary.verdict(main) if main else (None, None)
    return {
        "bound": bound,
        "verdict": verdict,
        "workloads": [_workload(each, each.total) for each in summary.profiles.busiest_first],
        "findings": list(map(finding_document, summary.findings)),
    }


def _workload(profile: Profile, total: Sample) -> dict[str, Any]:
    step, waits, steady = profile.step_time, total.at_sites(Measure.WAITS), profile.steady
    lines = largest(total.at_sites(Measure.WAIT_TIME), 20)
    return {
        "name": total.subject.name,
        "gpu": total.gpu,
        "rank": total.subject.rank,
        "seconds": total.seconds,
        "bound": profile.bound,
        "time_shares": time_shares(profile),
        "steps": total.steps,
        "step_seconds": step._asdict() if step else None,
        "launches": total.launches,
        "waits": total.waits,
        "lines": [
            site._asdict() | {"seconds": s, "waits": waits.get(site, 0)} for site, s in lines
        ],
        "kernels": dict(largest(total.kernels, 20)),
        "peak_bytes": profile.peak_bytes,
        "errors": total.errors,
        "tracing_seconds": total.probe_seconds,
        "tracing_share": steady.probe_seconds / steady.seconds,
    }
