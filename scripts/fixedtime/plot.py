# SPDX-License-Identifier: MIT
"""Plots of judged timings: the bulk, the tail and the course of the run."""

import math
import os
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from fixedtime.judge import Judgement, Verdict
from fixedtime.report import format_p, printable
from fixedtime.timings import Timings
from fixedtime.timings.pairs import Times
from fixedtime.units import format_time, unit_for

# Blue and orange stay apart for colour-blind readers, and the dashes do in print.
STYLES = [{"color": "#0072b2", "linestyle": "-"}, {"color": "#e08000", "linestyle": "--"}]
VERDICT_COLOURS = {
    Verdict.LEAK: "#b00020",
    Verdict.NO_LEAK: "#006b3c",
    Verdict.INCONCLUSIVE: "#4d4d4d",
}
SETTINGS = {
    "text.parse_math": False,  # a class named "$x$" is text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 10,
}
BINS = 70
STRETCHES = 60

Target = str | os.PathLike[str] | BinaryIO  # a stream gets a PNG
Run = tuple[Timings, Judgement]


def plot(path: Target, timings: Timings, judgement: Judgement) -> None:
    """Writes a picture in the format that the path's suffix names."""
    _save(path, [("", (timings, judgement))])


def plot_before_after(path: Target, before: Run, after: Run) -> None:
    """The same, with a row for each of two (timings, judgement)."""
    _save(path, [("Before. ", before), ("After. ", after)])


def _save(path: Target, runs: Sequence[tuple[str, Run]]) -> None:
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(13, 4.2 * len(runs)), layout="constrained")
        rows = figure.subfigures(len(runs), squeeze=False)[:, 0]
        for row, (prefix, run) in zip(rows, runs, strict=True):
            _draw_row(row, prefix, *run)
        figure.savefig(
            path, dpi=110, format=None if isinstance(path, (str, os.PathLike)) else "png"
        )


def _draw_row(row: Any, prefix: str, timings: Timings, judgement: Judgement) -> None:
    title = f"{prefix}{judgement.verdict.capitalize()}: {judgement.reason}"
    if judgement.verdict == Verdict.LEAK and judgement.shift:
        shift = format_time(judgement.shift.ns, signed=True)
        title += f"; shift {shift}, p {format_p(judgement.p_value)}"
    row.suptitle(textwrap.fill(title, 125), color=VERDICT_COLOURS[judgement.verdict], weight="bold")

    indices = [timings.names.index(name) for name in judgement.compared]
    ordered = [np.sort(timings.of_class(index)) for index in indices]
    bulk, tail, course = row.subplots(1, 3)
    _draw_bulk(bulk, ordered)
    _draw_tail(tail, ordered)
    _draw_course(course, timings, indices)
    labels = [
        f"{printable(name)[:60]} ({len(ns):,} samples)"
        for name, ns in zip(judgement.compared, ordered, strict=True)
    ]
    # Matplotlib leaves out a label that starts with an underscore.
    bulk.legend(tail.lines, [f" {label}" for label in labels], frameon=False, loc="upper left")


def _draw_bulk(axes: Any, ordered: list[Times]) -> None:
    lows, highs = [], []
    for ns in ordered:
        first, lower, upper, last = ns[(len(ns) * np.array([0.002, 0.25, 0.75, 0.99])).astype(int)]
        reach = 4 * ((upper - lower) or _clock_step(ns))
        lows.append(max(first, lower - reach))
        highs.append(min(last, upper + reach))
    low, high = min(lows), max(highs)
    # Bins that hold unequal numbers of clock steps would draw a comb.
    step = min(map(_clock_step, ordered))
    width = step * max(np.ceil((high - low) / BINS / step), 1)
    edges = np.arange(low - width - step / 2, high + 2 * width, width)
    unit, scale = unit_for(high)
    for ns, style in zip(ordered, STYLES, strict=True):
        shares = 100 * np.diff(np.searchsorted(ns, edges)) / len(ns)
        axes.stairs(shares, edges / scale, fill=True, alpha=0.2, color=style["color"])
        axes.stairs(shares, edges / scale, linewidth=1.3, **style)
    axes.set(title="Typical times", xlabel=f"time ({unit})", ylabel="% of the class")
    axes.set_ylim(0, 1.22 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5))


def _clock_step(ordered: Times) -> float:
    gaps = np.diff(ordered[: max(len(ordered) * 99 // 100, 2)])
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _draw_tail(axes: Any, ordered: list[Times]) -> None:
    for ns, style in zip(ordered, STYLES, strict=True):
        ranks = np.unique(np.geomspace(1, len(ns), 600).astype(int))
        axes.plot(ns[-ranks], ranks / len(ns), drawstyle="steps-post", **style)
    low, high = min(ns[0] for ns in ordered), max(ns[-1] for ns in ordered)
    axes.set(title="Late times", ylabel="share at least this late", yscale="log")
    axes.yaxis.set_major_formatter(lambda share, _: f"{share:g}")
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    if low > 0 and high > 20 * low:
        axes.set(xscale="log", xlabel="time")
        axes.xaxis.set_major_locator(ticker.LogLocator(numticks=6))
        axes.xaxis.set_major_formatter(lambda ns, _: format_time(ns))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        unit, scale = unit_for(high)
        axes.set(xlabel=f"time ({unit})")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
        axes.xaxis.set_major_formatter(lambda ns, _: f"{ns / scale:g}")


def _draw_course(axes: Any, timings: Timings, indices: list[int]) -> None:
    unit, scale = unit_for(float(np.median(timings.ns[:10_000])))
    size = max(math.ceil(len(timings.ns) / STRETCHES), 20)
    for index, style in zip(indices, STYLES, strict=True):
        places, levels = [], []
        for start in range(0, len(timings.ns), size):
            ns = timings.ns[start : start + size][timings.classes[start : start + size] == index]
            if len(ns):
                places.append(min(100 * (start + size / 2) / len(timings.ns), 100))
                levels.append(np.clip(ns, *np.quantile(ns, [0.1, 0.9])).mean() / scale)
        axes.plot(places, levels, marker=".", markersize=3, **style)
    axes.set(title="Course of the run", xlabel="% of the run", ylabel=f"clipped mean ({unit})")
