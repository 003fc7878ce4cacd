# SPDX-License-Identifier: MIT
"""Runs a sampling program in fresh processes and joins what they measured."""

import subprocess

import numpy as np

from harness.support import PROGRAMS


def sample(program, *arguments, processes=3, env=None):
    """Classes and times in ns. Each process has its own address layout."""
    command = [PROGRAMS / f"leakage-{program}", *map(str, arguments)]
    runs = [
        subprocess.run(command, capture_output=True, check=True, env=env, timeout=300)
        for _ in range(processes)
    ]
    rows = np.frombuffer(b"".join(run.stdout for run in runs), np.uint32).reshape(-1, 2)
    return rows[:, 0].astype(np.uint8), rows[:, 1] / float(runs[0].stderr.split()[-1])
