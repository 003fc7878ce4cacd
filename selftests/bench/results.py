# SPDX-License-Identifier: MIT
"""What a benchmark reports, and how that is printed."""

import operator
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import SupportsFloat

from fixedtime.judge import Verdict
from fixedtime.units import format_time

RELATIONS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


def spell(value: float, unit: str) -> str:
    if unit == "ns":
        return format_time(value)
    if unit == "share":
        return f"{value:.2%}"
    digits = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
    return digits + (unit if unit in ("", "×") else f" {unit}")


@dataclass(frozen=True)
class Figure:
    """The median of some repetitions, and their range."""

    value: float
    low: float
    high: float
    unit: str

    @staticmethod
    def of(values: Iterable[SupportsFloat], unit: str) -> "Figure":
        ordered = sorted(map(float, values))
        return Figure(statistics.median(ordered), ordered[0], ordered[-1], unit)

    def __str__(self) -> str:
        value, low, high = (spell(each, self.unit) for each in (self.value, self.low, self.high))
        return value if low == high else f"{value} ({low} to {high})"


def single(value: SupportsFloat, unit: str) -> Figure:
    return Figure.of([value], unit)


Line = dict[str, str | int | Figure]


def labelled(column: str, label: str | int, figures: Mapping[str, Figure]) -> Line:
    return {column: label, **figures}


@dataclass
class Target:
    measure: str
    figure: Figure
    relation: str
    limit: float
    # A pad meets no target, however cheap it is, unless it was judged not to leak.
    verdict: Verdict | None = None
    met: bool = field(init=False)

    def __post_init__(self) -> None:
        self.met = not self.void and RELATIONS[self.relation](self.figure.value, self.limit)

    @property
    def void(self) -> bool:
        return self.verdict not in (None, Verdict.NO_LEAK)

    def line(self) -> Line:
        return {
            "measure": self.measure,
            "measured": self.figure,
            "target": f"{self.relation} {spell(self.limit, self.figure.unit)}",
            "result": "met" if self.met else f"void: {self.verdict}" if self.void else "missed",
        }


@dataclass
class Result:
    tables: dict[str, list[Line]]
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summary: Line = field(default_factory=dict)  # of real work, for the manual

    def __str__(self) -> str:
        tables = [*self.tables.values(), [target.line() for target in self.targets]]
        return "\n\n".join([*map(table, filter(None, tables)), *self.notes])


def table(lines: list[Line]) -> str:
    """Markdown, aligned so that it reads in a terminal too."""
    columns = list(dict.fromkeys(name for line in lines for name in line))
    cells = [columns, *([_text(line.get(name, "")) for name in columns] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _text(cell: str | int | Figure) -> str:
    return f"{cell:,}" if isinstance(cell, int) else str(cell)
