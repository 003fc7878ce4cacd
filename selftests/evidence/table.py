# SPDX-License-Identifier: MIT
"""Judges a cell once, and writes it as a row of Markdown."""

import math
from dataclasses import dataclass

from evidence.cells import Cell
from evidence.sampling import Measured
from fixedtime.judge import Judgement, Verdict, judge
from fixedtime.judge.significance import Estimate
from fixedtime.units import format_time

COLUMNS = (
    "Work",
    "Through",
    "Wait",
    "Neighbour",
    "Budget",
    "Calls",
    "Unprotected",
    "Means differ by (t)",
    "Shift under",
    "Mean over budget",
    "Verdict",
)


@dataclass(frozen=True)
class Row:
    verdict: Verdict
    cells: list[str]


def markdown(cells: list[str] | tuple[str, ...]) -> str:
    return f"| {' | '.join(cells)} |"


def header() -> str:
    return markdown(COLUMNS) + "\n" + "|---" * len(COLUMNS) + "|"


def _with_t(estimate: Estimate) -> str:
    t = estimate.ns / estimate.standard_error_ns if estimate.standard_error_ns else math.inf
    return f"{format_time(abs(estimate.ns))} ({abs(t):.1f})"


def _verdict(control: Judgement, judgement: Judgement) -> tuple[Verdict, str]:
    """A cell passes only if its control was detected, and the gap that it showed is ruled out."""
    assert control.shift and judgement.shift
    if control.verdict != Verdict.LEAK:
        return Verdict.INCONCLUSIVE, "**inconclusive**: the control was not detected"
    if judgement.verdict == Verdict.LEAK:
        strongest = min(judgement.p_values, key=judgement.p_values.__getitem__)
        size = f"shift {format_time(abs(judgement.shift.ns))}"
        if strongest == "later" and judgement.later_shift:
            size = f"next call {format_time(abs(judgement.later_shift.ns))}"
        return Verdict.LEAK, f"**leak**: {size}; by `{strongest}`"
    if judgement.verdict == Verdict.INCONCLUSIVE:
        return Verdict.INCONCLUSIVE, "**inconclusive**"
    return Verdict.NO_LEAK, "no leak"


def row(cell: Cell, measured: Measured) -> Row:
    control = judge(*measured.unprotected, processes=1)
    assert control.shift
    gap_ns = abs(control.shift.ns)
    judgement = judge(*measured.protected, gap_ns or None, processes=cell.processes)
    assert judgement.shift and judgement.mean_difference
    verdict, text = _verdict(control, judgement)
    ns = measured.protected[1]
    return Row(
        verdict,
        [
            *(cell.work, cell.subject.way, cell.wait, cell.neighbour),
            format_time(measured.budget_ns) + " (profiled)" * (cell.budget_ns is None),
            f"{len(ns):,}",
            format_time(gap_ns),
            _with_t(judgement.mean_difference),
            format_time(judgement.shift.largest_ns),
            f"{ns.mean() / measured.budget_ns:.2f}",
            text,
        ],
    )
