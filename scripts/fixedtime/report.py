# SPDX-License-Identifier: MIT
"""A judgement as text for people and as JSON for programs."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fixedtime.judge import Judgement, Verdict
from fixedtime.judge.significance import Estimate
from fixedtime.judge.stretches import PROCESSES
from fixedtime.units import format_time

# Raised when a key goes or changes its meaning, not when one is added.
FORMAT_VERSION = 1


def printable(name: str) -> str:
    """A name with its control characters escaped, so that a terminal shows and obeys none."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def format_p(p: float) -> str:
    return f"{p:.2g}" if p > 1e-300 else "<1e-300"


def as_record(judgement: Judgement) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        **dataclasses.asdict(judgement),
        "bound_ns": judgement.bound_ns,
    }


def as_text(judgement: Judgement) -> str:
    late = f"over {format_time(judgement.late_threshold_ns)}"
    rows = [["class", "samples", "median", "mean", "99%", "longest", late]]
    for c in judgement.classes:
        times = map(format_time, (c.median_ns, c.mean_ns, c.p99_ns, c.max_ns))
        rate = f"{c.late:,} (rate under {c.late_rate_limit:.2g})"
        rows.append([printable(c.name), f"{c.samples:,}", *times, rate])
    lines = table(rows)
    if judgement.shift and judgement.mean_difference:
        first, second = map(printable, judgement.compared)
        tests = ", ".join(f"{name} {format_p(p)}" for name, p in judgement.p_values.items())
        lines += [
            "",
            f'"{second}" minus "{first}", over {judgement.pairs:,} pairs, '
            f"at α = {judgement.alpha:g}:",
            f"  shift            {_interval(judgement.shift)}",
            *_other_limits(judgement),
            f"  mean difference  {_interval(judgement.mean_difference)}",
            f"  p by test        {tests}",
            f"  p overall        {format_p(judgement.p_value)}",
        ]
    return "\n".join([*lines, "", f"{judgement.verdict.upper()}: {judgement.reason}"])


def _other_limits(judgement: Judgement) -> Iterator[str]:
    if judgement.later_shift:
        yield f"  in later calls   {_interval(judgement.later_shift)}"
    short_ns = judgement.short_process_bound_ns
    if judgement.verdict != Verdict.LEAK and short_ns and short_ns > (judgement.bound_ns or 0):
        yield f"  many processes   under {format_time(short_ns)}, if the run joins over {PROCESSES}"
    if judgement.late_excess_ns and judgement.late_excess_ns == judgement.bound_ns:
        excess = format_time(judgement.late_excess_ns)
        yield f"  late calls       seem commoner in one class; they may move its mean by {excess}"
    if judgement.coarse_step_ns:
        step = format_time(judgement.coarse_step_ns)
        yield f"  clock            most times are equal; the interval allows for a step of {step}"


def table(rows: list[list[str]]) -> list[str]:
    """Aligns rows: the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _interval(estimate: Estimate) -> str:
    ns, low, high = (format_time(x, True) for x in (estimate.ns, estimate.low_ns, estimate.high_ns))
    return f"{ns}  ({low} to {high})"
