# SPDX-License-Identifier: MIT
"""What a channel's control and its protected run, taken together, allow one to say."""

import enum
from collections.abc import Iterable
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


def decide(control: Judgement, protected: Judgement) -> tuple[Result, str]:
    seen = control.verdict == Verdict.LEAK
    signal_ns = abs(control.shift.ns) if seen and control.shift else 0.0
    opening = f"control {format_time(signal_ns)}" if seen else "the control saw nothing"
    if protected.verdict == Verdict.LEAK:
        left = protected.shift
        if left and (left.low_ns > 0 or left.high_ns < 0):
            return Result.OPEN, f"{opening}, and {format_time(abs(left.ns))} is left"
        return Result.OPEN, f"{opening}, and the classes still differ in spread"
    if not seen:
        return Result.INCONCLUSIVE, f"{opening}, so this test is blind here"
    if protected.verdict == Verdict.INCONCLUSIVE or protected.bound_ns is None:
        return Result.INCONCLUSIVE, f"{opening}; too few samples, so give a longer --duration"
    bound = format_time(protected.bound_ns)
    if protected.bound_ns > MOST_LEFT * signal_ns:
        return Result.INCONCLUSIVE, f"{opening}, but noise could hide {bound}"
    return Result.CLOSED, f"{opening}, and under {bound} is left"


def verdict(findings: Iterable[Finding]) -> Verdict:
    """A run that has closed nothing is no pass."""
    results = {finding.result for finding in findings}
    if Result.OPEN in results:
        return Verdict.LEAK
    if Result.INCONCLUSIVE in results or Result.CLOSED not in results:
        return Verdict.INCONCLUSIVE
    return Verdict.NO_LEAK
