# SPDX-License-Identifier: MIT
"""The policies that are worth trying, the likeliest first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fixedtime.find import report
from fixedtime.find.rank import Ranking, Suggestion
from fixedtime.protect.front import SECTION, Front
from fixedtime.report import printable

WHOLE_SITE = (
    "every path is held, since a bystander could see the login's work; so each reply takes the "
    "whole budget, and one of over 1 MiB gets 503. Serve static files from a location of their own"
)


@dataclass(frozen=True)
class Candidate:
    label: str
    policy: str  # without its budgets
    warnings: tuple[str, ...] = ()
    front: Front | None = None


def hooks(ranking: Ranking, is_server: bool) -> Iterator[Candidate]:
    """What a first choice leaves lies after its return or in a caller, so each is wider."""
    first = ranking.suggestions
    if first:
        yield _hooking(first)
    if is_server and len(first) == 1:
        (only,) = first
        if not only.until_reply and only.finding.function.can_hold_reply:
            yield _hooking([replace(only, until_reply=True)])
    yield from (_hooking([caller]) for caller in ranking.wider)


def asleep(candidate: Candidate) -> Candidate:
    """Work that sleeps leaves its CPU to a bystander, as a pad that spins does not."""
    policy = re.sub(r"(?m)^\[.*\]$", r"\g<0>\nwait = sleep", candidate.policy)
    return replace(candidate, label=f"{candidate.label}, asleep", policy=policy)


def fronts(front: Front, has_bystander: bool) -> Iterator[Candidate]:
    policy = f"[{SECTION}]\n"
    yield Candidate(f"{printable(front.held)}, by nginx in front", policy, front=front)
    if has_bystander and front.held != "/":
        whole = replace(front, held="/")
        yield Candidate("every path, by nginx in front", policy, (WHOLE_SITE,), whole)


def _hooking(suggestions: list[Suggestion]) -> Candidate:
    label = " and ".join(
        printable(each.preset or each.finding.function.label)
        + ", until the reply" * each.until_reply
        for each in suggestions
    )
    policy = "\n".join(report.policy_lines(suggestions)) + "\n"
    return Candidate(label, policy, tuple(report.slow_client_warnings(suggestions)))
