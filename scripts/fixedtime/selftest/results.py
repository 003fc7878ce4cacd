# SPDX-License-Identifier: MIT
"""What a channel's control and its protected run, taken together, allow one to say."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fixedtime.judge import Judgement, Verdict
from fixedtime.units import format_time

# To be called closed, a channel must be shown to keep under this share of the control's signal.
MOST_LEFT = 0.1


class Result(enum.StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    INCONCLUSIVE = "inconclusive"
    NOT_AVAILABLE = "not available"


@dataclass(frozen=True)
class Finding:
    name: str
    result: Result
    protection: str
    detail: str
    evidence: dict[str, Any] = field(default_factory=dict)


def _signal_ns(control: Judgement) -> float:
    return abs(control.shift.ns) if control.verdict == Verdict.LEAK and control.shift else 0.0


def remainder(protected: Judgement) -> str:
    left = protected.shift
    if protected.verdict != Verdict.LEAK:
        bound_ns = protected.bound_ns
        return "nothing is known" if bound_ns is None else f"under {format_time(bound_ns)} is left"
    if left and (left.low_ns > 0 or left.high_ns < 0):
        return f"{format_time(abs(left.ns))} is left"
    return "the classes still differ in spread"


def decide(control: Judgement, protected: Judgement) -> tuple[Result, str]:
    seen, signal_ns = control.verdict == Verdict.LEAK, _signal_ns(control)
    opening = f"control {format_time(signal_ns)}" if seen else "the control saw nothing"
    if protected.verdict == Verdict.LEAK:
        return Result.OPEN, f"{opening}, and {remainder(protected)}"
    if not seen:
        return Result.INCONCLUSIVE, f"{opening}, so this test is blind here"
    if protected.verdict == Verdict.INCONCLUSIVE or protected.bound_ns is None:
        return Result.INCONCLUSIVE, f"{opening}; too few samples, so give a longer --duration"
    if protected.bound_ns > MOST_LEFT * signal_ns:
        hidden = format_time(protected.bound_ns)
        return Result.INCONCLUSIVE, f"{opening}, but noise could hide {hidden}"
    return Result.CLOSED, f"{opening}, and {remainder(protected)}"


def decide_among(
    observers: Mapping[str, tuple[Judgement, Judgement]], unpadded: Judgement | None = None
) -> tuple[Result, str]:
    """The result of the observer who keeps most of the strongest control's signal.

    Each has a control and a protected run, under the words that end a detail about it.
    The `unpadded` run gives the signal's full size, but only if waiting does not erase it.
    """
    control = max((control for control, _ in observers.values()), key=_signal_ns)
    if unpadded and _signal_ns(control):
        control = max(control, unpadded, key=_signal_ns)
    order = [Result.CLOSED, Result.INCONCLUSIVE, Result.OPEN]
    decided = [
        (*decide(control, protected), name, protected.bound_ns or 0.0)
        for name, (_, protected) in observers.items()
    ]
    result, detail, name, _ = max(decided, key=lambda each: (order.index(each[0]), each[3]))
    return result, detail if result == Result.CLOSED else detail + name


def verdict(findings: Iterable[Finding]) -> Verdict:
    """A run that has closed nothing is no pass."""
    results = {finding.result for finding in findings}
    if Result.OPEN in results:
        return Verdict.LEAK
    if Result.INCONCLUSIVE in results or Result.CLOSED not in results:
        return Verdict.INCONCLUSIVE
    return Verdict.NO_LEAK
