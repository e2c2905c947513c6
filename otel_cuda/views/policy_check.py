"""What `otel-cuda policy check` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.console import Group
from rich.padding import Padding
from rich.text import Text

from otel_cuda.text import inert

_KERNELS = 20
_WORKLOADS = 200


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
    kernel_count: int
    objections: list[Objection]


def outcomes_view(outcomes: Sequence[Outcome]) -> Group:
    failed = sum(bool(outcome.objections) for outcome in outcomes)
    parts: list[Text | Padding] = []
    for outcome in outcomes[:_WORKLOADS]:
        verdict = ("FAIL", "bold red") if outcome.objections else ("ok  ", "green")
        about = f"  {inert(outcome.rule or 'no entry matches', 1000)}"
        parts.append(Text.assemble(verdict, (f"  {outcome.workload}", "bold"), (about, "dim")))
        parts += (Padding(line, (0, 0, 0, 6), expand=False) for line in _lines(outcome))
    more = " --json lists all." if len(outcomes) > _WORKLOADS else ""
    return Group(
        *parts, Text(f"\nWorkloads with a finding: {failed:,} of {len(outcomes):,}.{more}")
    )


def _lines(outcome: Outcome) -> Iterator[Text]:
    for objection in outcome.objections:
        yield Text.assemble((objection.type, "red"), f": {objection.text}")
        yield from (Text(f"  {name}") for name in objection.kernels[:_KERNELS])
        if more := objection.kernels[_KERNELS:]:
            yield Text(f"  --json lists {len(more):,} more.", "dim")
