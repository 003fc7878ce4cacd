# SPDX-License-Identifier: MIT
"""Runs cache-pair in a guest with the cache model, and judges what its observer saw."""

import json
import shlex
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from fixedtime.judge import ALPHA
from harness.support import PROGRAMS, ROOT, run

ROUNDS = 450
# The share of the rounds whose answers the observer is told.
TRAINING = 130 / ROUNDS
# Long enough to build the debug kernel first.
PATIENCE = 7200
PRELUDE = """
set -ef
install -m 644 selftests/cache/policy.ini /tmp/policy.ini
export FIXEDTIME_POLICY=/tmp/policy.ini
echo $(for cache in 1_D 1_I 2_ 3_; do getconf LEVEL${cache}CACHE_SIZE; done)
echo $(fixedtime status --json)
"""


@dataclass(frozen=True)
class Pair:
    """The arguments of one run of cache-pair, and a name for its results."""

    name: str
    interval: str
    observer: str
    placement: str
    rounds: int = ROUNDS

    @property
    def sets(self):
        return 512 if self.placement == "other-core" else 16

    def __str__(self):
        words = [self.interval, self.observer, self.placement, self.rounds]
        return shlex.join(map(str, [PROGRAMS / "cache-pair", *words]))


class Observation:
    """Learns from the first rounds which set tells most, and is judged on the others."""

    def __init__(self, name, choices, ns):
        """`ns` has a row for each round and a column for each set."""
        told = round(TRAINING * len(choices))
        known, unknown = np.split(choices, [told])
        seen, unseen = np.split(ns, [told])

        def skill(rule):
            column, threshold, slower = rule
            return np.sum(((seen[:, column] > threshold) == slower) == known)

        rules = [
            (column, threshold, slower)
            for column in range(ns.shape[1])
            for threshold in np.unique(seen[:, column])
            for slower in (False, True)
        ]
        column, threshold, slower = max(rules, key=skill)
        right = ((unseen[:, column] > threshold) == slower) == unknown
        self.guesses = binomtest(int(right.sum()), len(right))
        limit = self.guesses.proportion_ci(1 - ALPHA).high
        self.text = (
            f"{name} (modelled): {right.sum()} of {len(right)} guesses right, "
            f"a rate of at most {limit:.0%}"
        )
        print(self.text)

    def assert_told_apart(self):
        assert self.guesses.statistic > 0.9, self.text

    def assert_chance(self):
        assert self.guesses.pvalue > ALPHA, self.text


def check_geometry(model, cpuid, module):
    assert [model["l1"], model["l1"], model["l2"], model["l3"]] == list(map(int, cpuid.split()))
    believed = [module["cleanse"][f"{cache}_bytes"] for cache in ("l1d", "l1i", "l2")]
    assert believed == [model["l1"], model["l1"], model["l2"]]
    assert module["colours"]["total"] == model["colours"]


def run_guest(folder, *steps, options):
    """Runs each Pair or shell command, starting with the module loaded. Returns results by name."""
    times = folder / "times"
    plugin = f"{PROGRAMS / 'cache-model.so'},out={times}"
    # The pad hides nothing from a modelled clock, and a long one only earns the subject naps.
    options = [*options, "--plugin", plugin, "--param", "cleanse_pad_us=500"]
    script = PRELUDE + "\n".join(map(str, steps))
    guest = [ROOT / "scripts/vm", *options, "--timeout", PATIENCE]
    output = run(*guest, "--", "bash", "-c", script, timeout=PATIENCE).stdout

    cpuid, status, *choices = output.splitlines()
    geometry, *rows = times.read_text().splitlines()
    check_geometry(json.loads(geometry), cpuid, json.loads(status)["module"])
    pairs = [step for step in steps if isinstance(step, Pair)]
    ends = np.cumsum([pair.rounds * pair.sets for pair in pairs])
    assert len(rows) == ends[-1]
    blocks = np.split(np.array(rows, float), ends[:-1])
    return {
        pair.name: Observation(pair.name, np.array(list(digits), int), ns.reshape(-1, pair.sets))
        for pair, digits, ns in zip(pairs, choices, blocks, strict=True)
    }
