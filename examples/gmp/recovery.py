# SPDX-License-Identifier: MIT
"""Draws each call under a budget that is too short: recovery.py FIXED-CSV RISING-CSV PNG."""

import sys

import numpy as np
from matplotlib.figure import Figure

from fixedtime.plot import STYLES

RUNS = {"With rise = no": sys.argv[1], "By default": sys.argv[2]}

figure = Figure(figsize=(9, 5.5), layout="constrained")
counts = []
for axes, (title, path) in zip(figure.subplots(2, sharex=True), RUNS.items(), strict=True):
    labels, text = np.loadtxt(path, str, delimiter=",", skiprows=1).T
    ms, calls = text.astype(float) / 1e6, np.arange(len(text))
    names = sorted(set(labels), key=lambda name: int(name.split("-")[0]))
    short = labels == names[0]
    # What an observer would expect of a call is what the short ones around it took.
    expected = np.interp(calls, calls[short], ms[short])
    counts.append(int(np.count_nonzero(ms[~short] > 1.5 * expected[~short])))
    summary = f"{title}, {counts[-1]} of {np.count_nonzero(~short)} long exponents stand out"
    print(summary)
    for name, style, marker in zip(names, STYLES, "ox", strict=True):
        chosen = labels == name
        axes.plot(calls[chosen], ms[chosen], marker, color=style["color"], ms=4, label=name)
    axes.set(title=summary, ylabel="ms", ylim=(0, 1.5 * np.quantile(ms, 0.99)))
    axes.legend(loc="upper right", ncols=2)
axes.set_xlabel("call")
figure.savefig(sys.argv[3])
sys.exit(0 if counts[1] < counts[0] / 4 else "demo: the budget did not rise; is the machine busy?")
