# SPDX-License-Identifier: MIT
"""Run a command, measure each interval, and write its budget into the policy.

The command runs UNPROTECTED, so give it test keys. Its inputs must include the
slowest that the function will meet. End a server's run with --duration or Ctrl-C.

Work that only computes is timed by its thread's CPU clock, so a busy host does
not inflate its budget. Work that blocks or sleeps is timed by the wall clock,
and every CPU is kept busy meanwhile, unless --stress says otherwise.
"""

import argparse
import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from fixedtime import launch, policy
from fixedtime.errors import UserError
from fixedtime.profile import stress
from fixedtime.system import machine, pages
from fixedtime.units import format_time, parse_time

if TYPE_CHECKING:
    from fixedtime.profile.budgets import Budget


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", required=True, type=Path, metavar="FILE")
    parser.add_argument(
        "--rate",
        type=float,
        default=1e-5,
        help="the share of undisturbed calls that may overrun (default: %(default)g)",
    )
    parser.add_argument(
        "--margin", type=float, default=10, metavar="PERCENT", help="added on top (default: 10)"
    )
    parser.add_argument(
        "--stress",
        nargs="?",
        const="all",
        metavar="KINDS",
        help=f"the load to add: all, none, or some of {','.join(stress.KINDS)}",
    )
    parser.add_argument("--duration", metavar="TIME", help="stop the command after this long")
    parser.add_argument("command", nargs="+", metavar="CMD", help="write -- before it")


def stress_kinds(text: str) -> list[str]:
    if text == "none":
        return []
    kinds = list(stress.KINDS) if text == "all" else [kind for kind in text.split(",") if kind]
    for kind in kinds:
        if kind not in stress.KINDS:
            raise UserError(
                f'--stress "{kind}" is unknown; write all, none, {",".join(stress.KINDS)}'
            )
    return kinds


def never_called(path: Path, section: policy.Section) -> str:
    what = ", ".join(section.hooks + section.presets) or "the interval"
    return (
        f"{path}:{section.line}: [{section.name}] was never called, or only inside another "
        f"interval; give the command input that reaches {what}"
    )


def absorbs(section: policy.Section) -> bool:
    return section.get("stalls") == "absorb" or section.get("wait") == "sleep"


def clock_note(by_wall: bool, fell: bool, loaded: bool) -> str:
    if not by_wall:
        return "  timed by the thread's CPU clock, which leaves out waits for a CPU"
    why = "it blocks, so it gets stalls = absorb" if fell else "it absorbs stalls"
    if loaded:
        return f"  timed by the wall clock under load: {why}"
    return (
        f"  timed by the wall clock: {why}. Few or none of its calls met a busy CPU, so this "
        "budget suits an idle machine only; profile again, with more calls"
    )


def describe(name: str, calls: int, budget: "Budget", rate: float) -> str:
    from fixedtime.profile.budgets import CONFIDENCE

    scale = f" + {format_time(budget.per_unit_ns)} for each unit" if budget.per_unit_ns else ""
    lines = [
        f"[{name}] budget {format_time(budget.budget_ns)}{scale}; "
        f"the median call took {format_time(budget.median_ns)}",
        f"  {calls:,} calls, {calls - budget.used:,} left out as disturbed; "
        f"{budget.overrun_share:.2%} of all took longer than this budget",
        f"  the samples support an overtime rate of {budget.supported_rate:.1e} "
        f"({CONFIDENCE:.0%} confidence), for inputs like these",
    ]
    if budget.supported_rate > 3 * rate:
        needed = math.ceil(-math.log(1 - CONFIDENCE) / rate)
        lines.append(f"  a rate of {rate:g} needs about {float(f'{needed:.1g}'):,.0f} calls")
    return "\n".join(lines)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.rate < 1:
        raise UserError(f"--rate {args.rate:g} is out of range; write one between 0 and 1, as 1e-4")
    if not 0 <= args.margin <= 10_000:
        raise UserError(f"--margin {args.margin:g} is out of range; write 0 to 10000 percent")
    kinds, margin = stress_kinds(args.stress or ""), args.margin / 100
    duration_s = parse_time(args.duration, "--duration") / 1e9 if args.duration else None
    sections = policy.load(args.policy, need_budgets=False)
    if not os.access(folder := args.policy.resolve().parent, os.W_OK):
        raise UserError(f"{args.policy}: cannot write in {folder}; profile a copy of the policy")
    environment = launch.environment(args.policy, args.command, need_budgets=False)

    chooses_load = args.stress is None
    if chooses_load and any(map(absorbs, sections.values())):
        kinds = ["cpu"]
    if kinds:
        print(f"adding load: {', '.join(kinds)}", file=sys.stderr)
    with stress.running(kinds) as failed:
        from fixedtime.profile import budgets, recording

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        end = time.monotonic() + (duration_s or math.inf)
        recorded = recording.record(
            args.command, environment, lambda: time.monotonic() >= end, chooses_load and not kinds
        )
        penalty_ns, stalls = budgets.calibrate_penalty(margin)
    if failed:
        raise UserError(
            f"the {' and '.join(failed)} stress stopped early; leave it out of --stress"
        )

    places = recorded.samples["section"]
    samples = {name: recorded.samples[places == i] for i, name in enumerate(sections, 1)}
    if idle := [never_called(args.policy, sections[n]) for n in sections if not len(samples[n])]:
        raise UserError("\nfixedtime: ".join(idle) + "; the policy is unchanged")

    changes: dict[str, dict[str, str]] = {}
    report = []
    for name, section in sections.items():
        scaled = bool(section.get("length") or section.get("per_unit"))
        fell = not absorbs(section) and budgets.blocks(samples[name])
        by_wall = fell or absorbs(section)
        loaded = bool(kinds or chooses_load) and budgets.met_load(samples[name])
        earned_ns = penalty_ns or round(parse_time(section.get("penalty") or ""))
        budget = budgets.fit(samples[name], args.rate, margin, scaled, by_wall, earned_ns)
        warm_ns = section.get("mode") == "warm" and budgets.fit_warm(samples[name], budget, margin)
        values = {
            "budget": budgets.spell(budget.budget_ns),
            "warm_budget": warm_ns and budgets.spell(warm_ns),
            "per_unit": budget.per_unit_ns and budgets.spell(budget.per_unit_ns),
            "penalty": penalty_ns and not by_wall and budgets.spell(penalty_ns),
            "stalls": fell and "absorb",
            "profiled_clock": ("wall under load" if loaded else "wall, idle") if by_wall else "cpu",
            "profiled_cpu": machine.cpu(),
            "profiled_builds": " ".join(pages.builds(recorded.header.hooks, name.encode())),
        }
        changes[name] = {key: str(value) for key, value in values.items() if value}
        report.append(describe(name, len(samples[name]), budget, args.rate))
        report.append(clock_note(by_wall, fell, loaded))
        if warm_ns:
            report.append(f"  with warm tables, {format_time(warm_ns)}")

    penalty = format_time(penalty_ns) if penalty_ns else "unchanged"
    report.append(f"interrupt penalty {penalty}, from {stalls:,} stalls")
    if not recorded.header.counted:
        report.append("without the module interrupts are not seen, so budgets include them")
    # Standard output is the command's. The report comes first, in case the write fails.
    print(*report, sep="\n", file=sys.stderr)
    policy.update(args.policy, changes)
    print(f"wrote {args.policy}", file=sys.stderr)
    return 0
