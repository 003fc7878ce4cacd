#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Compares the mean cost of table AES in warm mode with other ways to do AES-CTR.

Budgets come from "fixedtime profile". Run "make selftests" first, and use an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAM = BUILD / "selftests/warm-cost"
TARGET = 1.29

# By a call's size in bytes: its nanoseconds in each way, and then the share of slow exits.
Costs = dict[int, dict[str, float]]


def output_of(command: list[object], policy: Path) -> str:
    environment = {**os.environ, "FIXEDTIME_POLICY": str(policy)}
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"compare: {command[0]} failed:\n{result.stderr.rstrip()}")
    return result.stdout


def measure(bits: int, args: argparse.Namespace) -> Costs:
    command = [PROGRAM, bits, args.milliseconds, *args.bytes]
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "policy.ini")
        policy.touch(0o600)
        policy.write_text("".join(f"[warm-{n}]\nmode = warm\n[padded-{n}]\n" for n in args.bytes))
        options = ["--policy", policy, "--rate", args.rate, "--margin", args.margin]
        output_of([BUILD / "bin/fixedtime", "profile", *options, "--", *command], policy)
        output = output_of(command, policy)
    costs: Costs = {size: {} for size in args.bytes}
    for size, way, ns in map(str.split, output.splitlines()):
        costs[int(size)][way] = float(ns)
    return costs


def show(bits: int, costs: Costs) -> None:
    base, *ways, slow = next(iter(costs.values()))
    print(f"\nAES-{bits}-CTR: the mean time of a call, and each way's ratio to it")
    print(f"{'bytes':>7}{base:>14}", *(f"{way:>12}" for way in (*ways, slow)))
    for size, ns in costs.items():
        ratios = (f"{ns[way] / ns[base]:>12.2f}" for way in ways)
        print(f"{size:>7}{ns[base]:>11,.0f} ns", *ratios, f"{ns[slow]:>12.2%}")
    met = [str(size) for size, ns in costs.items() if ns["warm"] < TARGET * ns[base]]
    print(f"sizes at which warm mode is under {TARGET} times {base}: {', '.join(met) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--bits", type=int, nargs="+", default=[128, 192, 256], help="key lengths")
    add("--bytes", type=int, nargs="+", default=[16, 64, 256, 1024, 4096, 16384], help="call sizes")
    add("--milliseconds", type=int, default=400, help="spent on each size")
    add("--rate", type=float, default=1e-3, help="passed to the profiler")
    add("--margin", type=float, default=10, help="passed to the profiler")
    add("--json", action="store_true", help="print nanoseconds by key length, size and way")
    args = parser.parse_args()
    if not PROGRAM.exists():
        parser.error(f'{PROGRAM} is not built; run "make selftests"')

    results = {}
    for bits in args.bits:
        results[bits] = measure(bits, args)
        if not args.json:
            show(bits, results[bits])
    if args.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
