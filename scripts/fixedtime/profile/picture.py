# SPDX-License-Identifier: MIT
"""Plots mean cost against overruns, a panel for each section."""

import warnings
from collections.abc import Mapping, Sequence

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from fixedtime.plot import SETTINGS, STYLES
from fixedtime.profile.trade import Choice
from fixedtime.report import printable
from fixedtime.units import format_time

COLUMNS = 3
MAX_PANELS = 30


def draw(path: str, trades: Mapping[str, tuple[Sequence[Choice], Choice, int]]) -> None:
    """Each section has its other choices, the one that was written, and its number of calls."""
    shown = list(trades.items())[:MAX_PANELS]
    columns = min(COLUMNS, len(shown))
    rows = -(-len(shown) // columns)
    with rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(max(4.5 * columns, 6.5), 3.6 * rows), layout="constrained")
        for place, (name, (curve, chosen, calls)) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place, xlabel="calls that overrun")
            axes.set(title=f"[{printable(name)}], {calls:,} calls")
            axes.set_ylabel("mean time, over the unprotected")
            # Linear below one call, so that a budget with no overrun has a place.
            axes.set_xscale("symlog", linthresh=10.0 ** -len(str(calls - 1)), linscale=0.5)
            axes.plot([c.overruns for c in curve], [c.ratio for c in curve], ".", **STYLES[0])
            label = f"written: {format_time(chosen.budget_ns)}, {chosen.ratio:.2f}×"
            mark = {"color": STYLES[1]["color"], "label": label, "clip_on": False}
            axes.plot(chosen.overruns, chosen.ratio, "o", **mark)
            axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{100 * x:g}%"))
            axes.set(xlim=(0, 1), ylim=(1, 1.1 * max(c.ratio for c in [*curve, chosen])))
            axes.legend(frameon=False, loc="lower left")
        figure.savefig(path, dpi=110)
