# SPDX-License-Identifier: MIT
"""The cost of the eager sweep and of warm mode, from the programs that test them."""

import json

import numpy as np

from bench.results import Figure, Line, Result, labelled, single
from bench.sampling import Setting, built, output, profile
from harness.support import ROOT


def cleansing(setting: Setting) -> Result:
    """The library's sweep of the L1 and L2 caches, under cleanse = eager"""
    keys = {"lazy": "", "eager": "cleanse = eager"}
    medians: dict[str, list[float]] = {name: [] for name in keys}
    for _ in setting.repeat(5):
        for name in keys:
            command = [built("leakage-sweep"), name, "probe", setting.count(2000)]
            samples = profile(command, setting.policy({name: keys[name]}))
            medians[name].append(np.median(samples["ns"]))
    lines: list[Line] = [
        {"cleanse": name, "median of one load": Figure.of(each, "ns")}
        for name, each in medians.items()
    ]
    return Result({"sweep": lines})


def warm(setting: Setting) -> Result:
    """AES-128-CTR in warm mode, beside other ways to do it"""
    built("warm-cost")
    options = ["--bits", 128, "--bytes", 16, 1024, 16384, "--milliseconds", setting.count(400)]
    costs = json.loads(output([ROOT / "selftests/warm/compare.py", *options, "--json"]))["128"]
    lines: list[Line] = [
        labelled("bytes", int(size), {way: single(ns, "ns") for way, ns in ways.items()})
        for size, ways in costs.items()
    ]
    return Result({"means": lines}, notes=["selftests/warm/compare.py has more sizes and keys."])
