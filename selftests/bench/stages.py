# SPDX-License-Identifier: MIT
"""How much of a loop's length shows through the pad, by its number of stages."""

import numpy as np
from numpy.typing import NDArray

from bench.results import Figure, Line, Result, single
from bench.sampling import Setting, built
from fixedtime.judge import judge
from leakage.sampling import sample

STAGES = (0, 1, 2, 4, 7)
BUDGET_NS = 500
TURNS = (11, 40)  # against one
SAMPLES = 400_000
PROCESSES = 3


def stages(setting: Setting) -> Result:
    """The size of the leak, by the number of stages"""
    built("leakage-loop")
    folders = {n: built(f"bench-stages/{n}/lib/libfixedtime.so.1").parent for n in STAGES}
    runs: dict[tuple[int, int], list[tuple[NDArray[np.uint8], NDArray[np.float64]]]] = {
        (count, turns): [] for turns in TURNS for count in STAGES
    }
    for _ in setting.repeat(PROCESSES):
        for (count, turns), results in runs.items():
            arguments = ("fixedtime", BUDGET_NS, 1, turns, setting.count(SAMPLES), 0)
            env = {"LD_LIBRARY_PATH": str(folders[count])}
            results.append(sample("loop", *arguments, processes=1, env=env))

    lines: list[Line] = []
    for (count, turns), results in runs.items():
        classes, times = map(np.concatenate, zip(*results, strict=True))
        judgement = judge(classes, times)
        assert judgement.shift
        lines.append(
            {
                "turns": turns,
                "stages": count,
                "over the budget": Figure.of(
                    (np.median(ns) - BUDGET_NS for _, ns in results), "ns"
                ),
                "shift": single(abs(judgement.shift.ns), "ns"),
                "bound": single(judgement.shift.largest_ns, "ns"),
                "p": f"{judgement.p_value:.1g}",
                "verdict": judgement.verdict,
            }
        )
    note = f"One turn of a loop against more; {PROCESSES} processes of {SAMPLES:,} calls for each."
    return Result({"stages": lines}, notes=[] if setting.smoke else [note])
