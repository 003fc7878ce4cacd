# SPDX-License-Identifier: MIT
"""Draws the plot of docs/results.md from a record of the benchmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from fixedtime.judge import Verdict
from fixedtime.plot import SETTINGS, STYLES, VERDICT_COLOURS

Record = Mapping[str, Any]


def _mark(axes: Any, x: float, y: float, verdict: str, **style: object) -> None:
    leaks = verdict.startswith(Verdict.LEAK)
    colour = VERDICT_COLOURS[Verdict.LEAK] if leaks else STYLES[0]["color"]
    axes.plot(x, y, marker="X" if leaks else "o", color=colour, linestyle="", zorder=3, **style)


def _stages(rows: Record) -> Figure:
    lines = rows["stages"]["tables"]["stages"]
    loops = sorted({line["turns"] for line in lines})
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(loops), sharey=True)
    for axes, turns in zip(panels, loops, strict=True):
        mine = [line for line in lines if line["turns"] == turns]
        counts = [line["stages"] for line in mine]
        bounds = [line["bound"]["value"] for line in mine]
        axes.bar(counts, bounds, 0.5, color="0.88")
        for line in mine:
            _mark(axes, line["stages"], line["shift"]["value"], line["verdict"], clip_on=False)
        labels = [f"{x['stages']}\n{x['over the budget']['value']:.0f} ns" for x in mine]
        axes.set_xticks(counts, labels)
        axes.set(title=f"1 turn against {turns}", xlabel="stages, and the time over the budget")
    panels[0].set_ylabel("shift between the classes (ns)")
    title = "Marks: the measured shift; a cross is a leak. Bars: the most that the data allow."
    figure.suptitle(title, fontsize=10)
    return figure


def draw(rows: Record, folder: Path) -> list[Path]:
    """Draws the plot, if the record has its row."""
    if "stages" not in rows:
        return []
    with rc_context(SETTINGS):
        _stages(rows).savefig(folder / "stages.png", dpi=90)
    return [folder / "stages.png"]
