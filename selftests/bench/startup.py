# SPDX-License-Identifier: MIT
"""What placing hooks adds to the start of a program."""

import os
import subprocess
import time

import numpy as np

from bench.results import Figure, Line, Result, Target
from bench.sampling import Setting, neighbour, output, pinned
from harness.hooking import HELPER

LIBRARY = "/usr/lib/x86_64-linux-gnu/libcrypto.so.3"
COMMAND = ["/usr/bin/openssl", "version"]
MOST_HOOKS = 51


def _start_ns(environment: dict[str, str]) -> int:
    start = time.perf_counter_ns()
    subprocess.run(COMMAND, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter_ns() - start


def startup(setting: Setting) -> Result:
    """Running "openssl version" to its end, with hooks in libcrypto"""
    listing = output(["nm", "--dynamic", "--defined-only", "--without-symbol-versions", LIBRARY])
    names = [name for name in listing.decode().split() if name.startswith("EC_POINT")]
    names += [name for name in listing.decode().split() if name.startswith("RSA_padding")]
    names += [name for name in listing.decode().split() if name.startswith("ECDSA_")]
    environments: dict[int, dict[str, str]] = {0: {}}
    for count in (1, MOST_HOOKS):
        hooks = "".join(f"hook = {os.path.basename(LIBRARY)}:{name}\n" for name in names[:count])
        assert hooks.count("\n") == count, f"{LIBRARY} lacks the functions to hook"
        policy = setting.policy({"hooks": hooks + "budget = 1us"}, f"{count}.ini")
        environments[count] = {"LD_PRELOAD": str(HELPER), "FIXEDTIME_POLICY": str(policy)}

    figures = {}
    for load in setting.loads:
        with neighbour(load), pinned():
            runs = [list(map(_start_ns, environments.values())) for _ in setting.repeat(21)]
        figures[load] = [Figure.of(ns, "ns") for ns in np.transpose(runs)]
    lines: list[Line] = [
        {"hooks": count, **{load: each[place] for load, each in figures.items()}}
        for place, count in enumerate(environments)
    ]
    most = figures[setting.loads[0]][-1]
    return Result(
        {"start": lines},
        [Target(f"`openssl version` with {MOST_HOOKS} hooks", most, "at most", 20e6)],
    )
