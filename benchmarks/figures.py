"""Measured figures, and how they stand to their targets."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    margin: float | None = None
    """Half of its interval of confidence."""

    @property
    def missed(self) -> bool:
        return self.at_most is not None and self.value > self.at_most

    def __str__(self) -> str:
        digits = 0 if self.unit in ("ns", "µs", "ms", "") else 2
        unit = self.unit if self.margin is None else f"± {self.margin:.1f} {self.unit}"
        line = f"{self.name:<58}{self.value:>9,.{digits}f} {unit:<10}"
        if self.at_most is None:
            return line.rstrip()
        verdict = "MISSED" if self.missed else "met"
        if abs(self.value - self.at_most) < (self.margin or 0):
            verdict += ", within the noise"
        return f"{line} target {self.at_most:g}: {verdict}"


def report(table: Iterable[str], figures: Iterable[Figure]) -> bool:
    """Prints both, and returns whether a target was missed."""
    results = list(figures)
    print(*table, "", *results, sep="\n")
    return any(figure.missed for figure in results)
