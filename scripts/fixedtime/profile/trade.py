# SPDX-License-Identifier: MIT
"""What a choice of budget will cost, and how many calls will overrun it."""

import ctypes
import functools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.profile import budgets, plans
from fixedtime.system import layouts
from fixedtime.units import format_time

RATES = (0.1, 0.01, 1e-3, 1e-4, 1e-5)
FINE_RATES = tuple(10 ** (-step / 4) for step in range(2, 21))
MAX_REPLAYED = 1_000_000  # calls, for the choices that are not written
# What the pad adds changes little outside these budgets.
SHORTEST_NS, LONGEST_NS = 2000, 2_000_000
PAD_TRIALS = 3  # too few for the library to warn of overtimes


@dataclass(frozen=True)
class Choice:
    rate: float | None
    budget_ns: int  # of the commonest calls
    overruns: float  # as a share of the calls
    mean_ns: float  # of a protected call
    work_ns: float  # of an unprotected one

    @property
    def ratio(self) -> float:
        return self.mean_ns / max(self.work_ns, 1)


@functools.cache
def _measure_pad(budget_ns: int) -> float:
    core, interval = native.core(), ctypes.c_void_p()
    options = layouts.fixed_time_options(budget_ns=budget_ns)
    options.size = ctypes.sizeof(options)
    name, nothing = f"pad of {budget_ns}ns".encode(), ctypes.CDLL(None).abs
    if core.fixed_time_create(name, ctypes.byref(options), ctypes.byref(interval)):
        raise UserError(native.last_error())
    call, times = core.fixed_time_call, []
    for _ in range(PAD_TRIALS):
        start = time.perf_counter_ns()
        call(interval, nothing, None)
        times.append(time.perf_counter_ns() - start)
    return max(0, min(times) - budget_ns)


def pad_ns(budget_ns: float) -> float:
    """What the pad adds to such a budget on this machine, by timing empty calls."""
    return _measure_pad(round(float(f"{min(max(budget_ns, SHORTEST_NS), LONGEST_NS):.1g}")))


def choice(work: plans.Work, plan: plans.Plan, rate: float | None, pad: float) -> Choice:
    """Replays the calls against a plan: one that overruns waits for the next rung."""
    ns = budgets.charged(work.samples, work.absorbs, work.penalty_ns)
    rungs = np.ceil(np.log2(np.maximum(ns / plan.allowed_ns, 1)))
    # Credit for interrupts lengthens a call, but the unprotected call took them too.
    plain = budgets.charged(work.samples, work.absorbs, 0)
    mean_ns = float(np.mean(plan.allowed_ns * 2**rungs + plain - ns)) + pad
    return Choice(rate, plan.main.budget_ns, float(np.mean(rungs > 0)), mean_ns, plain.mean())


def choices(work: plans.Work, rates: Iterable[float], margin: float, pad: float) -> list[Choice]:
    """Loosest first, and only as far as the number of calls can tell the rates apart."""
    found = []
    if len(work.samples) > MAX_REPLAYED:
        drawn = np.random.default_rng(0).integers(len(work.samples), size=MAX_REPLAYED)
        work = replace(work, samples=work.samples[drawn])
    for rate in rates:
        found.append(choice(work, plans.plan(work, rate, margin), rate, pad))
        if rate * len(work.samples) < 1:
            break
    return found


def table(others: Sequence[Choice], chosen: Choice) -> list[str]:
    rows = [("--rate", "budget", "overruns", "mean call", "cost", "")]
    shown = [each for each in others if each.mean_ns != chosen.mean_ns]
    for each in sorted([*shown, chosen], key=lambda each: each.budget_ns):
        rows.append(
            (
                f"{each.rate:g}" if each.rate else "default",
                format_time(each.budget_ns),
                f"{each.overruns:.3%}",
                format_time(each.mean_ns),
                f"{each.ratio:.2f}×",
                "written" if each is chosen else "",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["    " + "  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
