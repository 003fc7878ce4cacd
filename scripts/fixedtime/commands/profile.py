# SPDX-License-Identifier: MIT
"""Run a command, measure each interval, and write its budget into the policy.

The command runs UNPROTECTED, so give it test keys. Its inputs should include the
slowest kind that the function often meets; for rare ones the budget rises by itself.
End a server's run with --duration or Ctrl-C.

Work that only computes is timed by its thread's CPU clock, so a busy host does
not inflate its budget. Work that blocks or sleeps is timed by the wall clock,
and every CPU is kept busy meanwhile, unless --stress says otherwise.

The report shows what each --rate would cost. A lower one costs time, and a higher
one has more calls overrun, which shows and makes the budget rise.
"""

import argparse
import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from fixedtime import judge_options, launch, policy
from fixedtime.errors import UserError
from fixedtime.profile import stress
from fixedtime.system import machine, pages
from fixedtime.units import format_time, parse_time

if TYPE_CHECKING:
    from fixedtime.profile.plans import Plan, Work
    from fixedtime.profile.trade import Choice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", required=True, type=Path, metavar="FILE")
    parser.add_argument(
        "--rate",
        type=float,
        help="the share of undisturbed calls that may overrun "
        "(default: about 1e-3, without following stalls or the few slowest calls)",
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
    parser.add_argument(
        "--plot", metavar="PNG", help="also draw cost against overruns (.png, .svg or .pdf)"
    )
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


def may_have_key_budgets(section: policy.Section) -> bool:
    return (
        section.get("key_budgets") != "none"
        and section.get("mode") == "pad"
        and section.get("until") != "reply"
    )


def may_be_late(section: policy.Section) -> bool:
    """Not if late calls end the service, or if no rise would catch an input that was missed."""
    return section.get("rise") != "no" and section.get("max_overtimes") in (None, "0")


def describe(name: str, work: "Work", plan: "Plan", rate: float | None) -> list[str]:
    from fixedtime.profile.budgets import CONFIDENCE, DEFAULT_RATE

    main, calls = plan.main, len(work.samples)
    scale = f" + {format_time(plan.per_unit_ns)} for each unit" if plan.per_unit_ns else ""
    head = f"[{name}] budget {format_time(plan.budget_ns)}{scale}"
    if plan.parts:
        width = max(len(part.name) for part in plan.parts)
        lines = [f"{head} for any key but these; {calls:,} calls"]
        for part in plan.parts:
            ns = "+ " * ("/" in part.name) + format_time(part.ns)
            lines.append(f"    {part.name:{width}}  {ns:>10}  from {part.calls:,}")
        lines.append(
            "  a call's time shows its kind of key; if that is secret, set key_budgets = none"
        )
    else:
        lines = [
            f"{head}; the median call took {format_time(main.median_ns)}",
            f"  {calls:,} calls, {calls - main.used:,} left out as disturbed; "
            f"{main.overrun_share:.2%} of all took longer than this budget",
        ]
    lines.append(
        f"  the samples support an overtime rate of {main.supported_rate:.1e} "
        f"({CONFIDENCE:.0%} confidence), for inputs like these"
    )
    if main.supported_rate > 3 * (rate := rate or DEFAULT_RATE):
        needed = math.ceil(-math.log(1 - CONFIDENCE) / rate)
        lines.append(f"  a rate of {rate:g} needs about {float(f'{needed:.1g}'):,.0f} calls")
    return lines


def describe_cost(others: list["Choice"], chosen: "Choice", calls: int) -> list[str]:
    from fixedtime.profile import trade

    lines = trade.table(others, chosen)
    lines.append(
        f"  a call will take about {format_time(chosen.mean_ns)}, {chosen.ratio:.2f} times "
        f"its mean of {format_time(chosen.work_ns)} now"
    )
    if late := round(chosen.overruns * calls):
        lines.append(
            f"  {late:,} of these calls would overrun. If such calls come back more often than "
            "stalls do, the budget will rise for a while; to cover them from the start, give --rate"
        )
    return lines


def run(args: argparse.Namespace) -> int:
    if args.rate is not None and not 0 < args.rate < 1:
        raise UserError(f"--rate {args.rate:g} is out of range; write one between 0 and 1, as 1e-4")
    if not 0 <= args.margin <= 10_000:
        raise UserError(f"--margin {args.margin:g} is out of range; write 0 to 10000 percent")
    if plot := args.plot:
        judge_options.check_plot(plot)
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
        from fixedtime.profile import budgets, plans, recording, trade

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
    report, trades = [], {}
    for name, section in sections.items():
        scaled = bool(section.get("length") or section.get("per_unit"))
        fell = not absorbs(section) and budgets.blocks(samples[name])
        # A step's time passes on the clock of the call that it is a step of.
        outer = section.get("step_of")
        by_wall = fell or absorbs(section)
        by_wall |= outer is not None and (
            absorbs(sections[outer]) or budgets.blocks(samples[outer])
        )
        loaded = bool(kinds or chooses_load) and budgets.met_load(samples[name])
        earned_ns = penalty_ns or round(parse_time(section.get("penalty") or ""))
        keys = recorded.kinds if may_have_key_budgets(section) else ()
        work = plans.Work(samples[name], keys, scaled, by_wall, earned_ns, may_be_late(section))
        plan = plans.plan(work, args.rate, margin)
        warm = section.get("mode") == "warm"
        warm_ns = warm and budgets.fit_warm(samples[name], plan.main, margin)
        values = {
            **plan.keys(),
            "warm_budget": warm_ns and budgets.spell(warm_ns),
            "penalty": penalty_ns and not by_wall and budgets.spell(penalty_ns),
            "stalls": fell and "absorb",
            "profiled_clock": ("wall under load" if loaded else "wall, idle") if by_wall else "cpu",
            "profiled_cpu": machine.cpu(),
            "profiled_builds": " ".join(pages.builds(recorded.header.hooks, name.encode())),
        }
        changes[name] = {key: str(value) for key, value in values.items() if value}
        report += [*describe(name, work, plan, args.rate), clock_note(by_wall, fell, loaded)]
        as_step = int(samples[name]["is_step"].sum())
        if outer:
            report.append(f"  {as_step:,} calls were steps of [{outer}], which leaves them out")
        if warm_ns:
            report.append(f"  with warm tables, {format_time(warm_ns)}")
            continue
        pad_ns = 0 if as_step else trade.pad_ns(plan.main.budget_ns)
        chosen = trade.choice(work, plan, args.rate, pad_ns)
        others = trade.choices(work, trade.RATES, margin, pad_ns)
        report += describe_cost(others, chosen, len(samples[name]))
        if plot:
            curve = trade.choices(work, trade.FINE_RATES, margin, pad_ns)
            trades[name] = curve, chosen, len(samples[name])

    penalty = format_time(penalty_ns) if penalty_ns else "unchanged"
    report.append(f"interrupt penalty {penalty}, from {stalls:,} stalls")
    if not recorded.header.counted:
        report.append("without the module interrupts are not seen, so budgets include them")
    # Standard output is the command's. The report comes first, in case the write fails.
    print(*report, sep="\n", file=sys.stderr)
    policy.update(args.policy, changes)
    print(f"wrote {args.policy}", file=sys.stderr)
    if trades:
        from fixedtime.profile import picture

        picture.draw(plot, trades)
        print(f"wrote {plot}", file=sys.stderr)
    elif plot:
        print(f"did not write {plot}: warm mode's cost follows its cache misses", file=sys.stderr)
    return 0
