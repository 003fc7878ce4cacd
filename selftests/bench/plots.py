# SPDX-License-Identifier: MIT
"""Draws the two plots of docs/results.md from a record of the benchmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from fixedtime.judge import Verdict
from fixedtime.plot import SETTINGS, STYLES, VERDICT_COLOURS

Record = Mapping[str, Any]

CURVES = {
    "map": "unordered_map lookup",
    "rsa": "OpenSSL RSA-2048",
    "ecdsa": "OpenSSL ECDSA P-256",
    "powm": "GMP mpz_powm",
}
COLUMNS = 4
LEAST_RATE = 1e-4  # where a run with no overtime is drawn


def _mark(axes: Any, x: float, y: float, verdict: str, **style: object) -> None:
    leaks = verdict.startswith(Verdict.LEAK)
    colour = VERDICT_COLOURS[Verdict.LEAK] if leaks else STYLES[0]["color"]
    axes.plot(x, y, marker="X" if leaks else "o", color=colour, linestyle="", zorder=3, **style)


def _cost(rows: Record) -> Figure | None:
    names = [name for name in CURVES if "methods" in rows.get(name, {}).get("tables", {})]
    if not names:
        return None
    columns = min(COLUMNS, len(names))
    height = -(-len(names) // columns)
    figure = Figure(figsize=(max(2.7 * columns, 7), 2.6 * height + 0.8), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(height, columns, place, title=CURVES[name], xscale="log")
        ours = {line["split of"] for line in rows[name]["tables"]["split"]}
        lines = [line for line in rows[name]["tables"]["methods"] if line["method"] in ours]
        lines = [line for line in lines if line["method"] != "one-budget"]
        lines.sort(key=lambda line: line["overtimes"]["value"])
        rates = [max(line["overtimes"]["value"], LEAST_RATE) for line in lines]
        middle, low, high = ([x["ratio"][key] for x in lines] for key in ("value", "low", "high"))
        axes.plot(rates, middle, **STYLES[0])
        axes.vlines(rates, low, high, color=STYLES[0]["color"], alpha=0.4)
        for rate, ratio, line in zip(rates, middle, lines, strict=True):
            _mark(axes, rate, ratio, line["verdict"])
        for target in rows[name]["targets"][:1]:
            axes.axhline(target["limit"], linewidth=1, **STYLES[1])
        axes.set(xlim=(LEAST_RATE / 1.5, 1), ylim=(1, None))
        axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{100 * x:g}%"))
    figure.supxlabel("calls that ran into overtime", fontsize=10)
    figure.supylabel("mean cost, times unprotected", fontsize=10)
    figure.suptitle("Bars span the processes. Dashed: the target. A cross: a leak.", fontsize=10)
    return figure


def _stages(rows: Record) -> Figure | None:
    if "stages" not in rows:
        return None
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
    """Draws each plot for which the record has rows."""
    paths = []
    with rc_context(SETTINGS):
        for name, plot in (("cost", _cost), ("stages", _stages)):
            if figure := plot(rows):
                paths.append(folder / f"performance-{name}.png")
                figure.savefig(paths[-1], dpi=90)
    return paths
