# SPDX-License-Identifier: MIT
"""Ranks traced functions by how their time differs, and picks those to protect."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fixedtime.find.function import PYTHON, Function
from fixedtime.judge import Judgement, Verdict, judge
from fixedtime.measure.loop import with_progress

# A callee that holds this much of its caller's difference is taken to be its cause.
EXPLAINS = 0.75
# Functions that reply are considered once the others leave this much of the difference.
MOSTLY = 2 / 3
# Differences under this share of the largest are mostly its echo in the caches.
NEGLIGIBLE = 0.1
# A caller's own difference is worth telling from this share of its callee's.
ECHO = 0.02
# So many samples may lose a caller's time to the next, as it works on after the reply.
STRAY_SHARE = 0.1
RESUMED = "one class resumes it more often"
REPLIES = "sends the reply itself"


@dataclass(frozen=True)
class Finding:
    function: Function
    shift_ns: float
    p_value: float
    calls: tuple[float, float]  # the mean in a sample of each class
    only_class: str | None
    calls_differ: bool
    raises_for: str | None = None  # the class for which it more often ends by an exception

    @property
    def size(self) -> float:
        return abs(self.shift_ns)

    @property
    def warnings(self) -> list[str]:
        """Why padding it would fail."""
        found = []
        if self.only_class is not None:
            found.append(f'only "{self.only_class}" calls it')
        elif self.calls_differ:
            found.append(RESUMED if self.function.is_coroutine else "one class calls it more often")
        if self.function.replies:
            found.append(REPLIES)
        elif self.function.waits:
            found.append("waits for the request")
        if self.function.is_standard:
            found.append("is Python's own")
        if not self.function.hook:
            is_python = self.function.library == PYTHON
            found.append("cannot be hooked" if is_python else "has neither a name nor a build ID")
        return found

    @property
    def needs_reply_held(self) -> bool:
        """Whether padding it would fail only for want of `until = reply`."""
        function = self.function
        return self.warnings == [REPLIES] and not function.waits and function.can_hold_reply


@dataclass(frozen=True)
class Suggestion:
    finding: Finding
    preset: str | None
    until_reply: bool = False


@dataclass(frozen=True)
class Remainder:
    """A part of the difference that lies in a caller, before or after the call."""

    caller: Function
    callee: Function
    shift_ns: float
    raises_for: str | None


@dataclass(frozen=True)
class Ranking:
    findings: list[Finding]  # the largest difference first
    suggestions: list[Suggestion]
    unresolved_ns: float  # the largest difference that noise could hide in another function
    remainders: tuple[Remainder, ...] = ()
    holder: Finding | None = None  # the narrowest function that holds the largest difference
    wider: tuple[
        Suggestion, ...
    ] = ()  # callers that could stand for all suggestions, nearest first
    is_guess: bool = False  # the suggestion's share of the difference is unknown

    @property
    def largest_ns(self) -> float:
        return self.findings[0].size if self.findings else 0.0

    @property
    def unexplained_ns(self) -> float:
        """How much of the largest difference padding the suggestions leaves, if it is much."""
        covered = sum(suggestion.finding.size for suggestion in self.suggestions)
        if self.is_guess:
            return 0.0
        return self.largest_ns - covered if covered < EXPLAINS * self.largest_ns else 0.0


def rank(
    functions: list[Function],
    order: NDArray[np.uint8],
    names: tuple[str, str],
    is_server: bool = False,
) -> Ranking:
    """Only a server's reply can be held: a command's output goes to no socket."""
    findings, unresolved = [], 0.0
    for place in with_progress(np.arange(len(functions)), "Judging"):
        function = functions[place]
        result = judge(order, function.ns, processes=1)
        if not _differs(result) or not result.shift:
            # An event loop's time is mostly idle, and it could not be padded anyway.
            if not (function.replies or function.waits) and result.shift:
                unresolved = max(unresolved, result.shift.largest_ns)
            continue
        first, second = (float(function.calls[order == index].mean()) for index in (0, 1))
        only = None if first and second else names[bool(second)]
        differ = first != second and _differs(judge(order, function.calls))
        raiser = None if only or differ else _raises_for(function, order, names)
        findings.append(
            Finding(
                function, result.shift.ns, result.p_value, (first, second), only, differ, raiser
            )
        )
    findings.sort(key=lambda finding: (-finding.size, finding.function.depth))
    tree = CallTree(functions, [f.function for f in findings if f.only_class])
    ranking = _choose(findings, [f for f in findings if not f.warnings], tree, unresolved)
    paddable = [f for f in findings if not f.warnings or (is_server and f.needs_reply_held)]
    # On a busy machine those that reply seem to differ more, as their write gives the CPU away.
    if ranking.unexplained_ns > MOSTLY * ranking.largest_ns:
        held = _choose(findings, paddable, tree, unresolved)
        ranking = min(ranking, held, key=lambda each: each.unexplained_ns)
    # A coroutine's waits are not timed, but one that waits for one class alone is resumed more.
    awaiting = [f for f in findings if f.warnings == [RESUMED]]
    if awaiting and not ranking.suggestions:
        innermost = max(awaiting, key=lambda f: f.function.depth)
        return replace(ranking, suggestions=[Suggestion(innermost, None)], is_guess=True)
    if not findings:
        return ranking
    top = findings[0]
    inner = (f for f in findings if f.size >= EXPLAINS * top.size)
    holder = max(inner, key=lambda f: (tree.root(f.function).index, f.function.depth))
    return replace(
        ranking,
        remainders=tuple(_remainders(ranking, tree, order)),
        holder=holder,
        wider=tuple(_wider(ranking.suggestions, paddable, tree)),
    )


def _wider(
    suggestions: list[Suggestion], paddable: list[Finding], tree: "CallTree"
) -> Iterator[Suggestion]:
    by_function = {finding.function: finding for finding in paddable}
    chosen = [suggestion.finding.function for suggestion in suggestions]
    for caller in tree.callers(chosen[0]) if chosen else ():
        if caller in by_function and all(tree.is_within(each, caller) for each in chosen):
            yield _suggestion(by_function[caller], tree)


def _differs(result: Judgement) -> bool:
    """What a class leaves behind for later calls is not this function's doing."""
    own = (p * len(result.p_values) for name, p in result.p_values.items() if name != "later")
    return result.verdict == Verdict.LEAK and min(own) <= result.alpha


def _raises_for(function: Function, order: NDArray[np.uint8], names: tuple[str, str]) -> str | None:
    first, second = (function.raises[order == index].mean() for index in (0, 1))
    differs = first != second and _differs(judge(order, function.raises))
    return names[bool(second > first)] if differs else None


def _remainders(
    ranking: Ranking, tree: "CallTree", order: NDArray[np.uint8]
) -> Iterator[Remainder]:
    """For each suggestion, the caller that adds most to the difference."""
    chosen = [suggestion.finding.function for suggestion in ranking.suggestions]
    for finding in (each.finding for each in ranking.suggestions if not each.until_reply):
        callee, found = finding.function, []
        for caller in tree.callers(callee):
            # It is no caller in these samples, or its calls end after them.
            if np.mean(caller.ns < callee.ns) > STRAY_SHARE:
                break
            rest = caller.ns - sum(f.ns for f in chosen if tree.is_within(f, caller))
            if _differs(result := judge(order, rest)) and result.shift:
                found.append(Remainder(caller, callee, result.shift.ns, finding.raises_for))
        largest = max((abs(each.shift_ns) for each in found), default=0.0)
        if largest >= ECHO * finding.size or finding.raises_for:
            yield from [each for each in found if abs(each.shift_ns) >= EXPLAINS * largest][:1]


def _choose(
    findings: list[Finding], paddable: list[Finding], tree: "CallTree", unresolved: float
) -> Ranking:
    usable = [f for f in paddable if f.size >= NEGLIGIBLE * findings[0].size]

    # A wrapper, such as a shell, shows its child's difference as it waits. So try
    # each program alone, the last to start first.
    usable.sort(key=lambda finding: -tree.root(finding.function).index)
    for _, group in itertools.groupby(usable, lambda finding: tree.root(finding.function).library):
        ranking = Ranking(findings, _suggest(group, tree), unresolved)
        if not ranking.unexplained_ns:
            return ranking
    return Ranking(findings, _suggest(usable, tree), unresolved)


class CallTree:
    """Each function under the caller of its longest calls."""

    def __init__(self, functions: list[Function], one_sided: list[Function]) -> None:
        self.functions = {function.index: function for function in functions}
        self.one_sided = set(one_sided)  # those that only one class calls

    def callers(self, function: Function) -> Iterator[Function]:
        seen = {function.index}
        while function.caller in self.functions and function.caller not in seen:
            function = self.functions[function.caller]
            seen.add(function.index)
            yield function

    def root(self, function: Function) -> Function:
        return [function, *self.callers(function)][-1]

    def is_within(self, inner: Function, outer: Function) -> bool:
        return inner is outer or outer in self.callers(inner)

    def is_library_entry(self, function: Function) -> bool:
        if function.in_program or not function.symbol:
            return False
        caller = next(self.callers(function), None)
        return not caller or caller.library != function.library


def _suggest(usable: Iterable[Finding], tree: CallTree) -> list[Suggestion]:
    """For each separate difference, the narrowest function that can be padded and holds it.

    A library's entry point goes before its internals, which change between versions.
    """
    left = sorted(usable, key=lambda finding: -finding.size)
    suggestions = []
    while left:
        top = left[0]
        causes = [
            f
            for f in left
            if f.size >= EXPLAINS * top.size
            and (
                tree.is_within(f.function, top.function) or tree.is_within(top.function, f.function)
            )
        ]
        # Where the classes reach a function by different ways, those ways differ in time too.
        causes = [
            f for f in causes if tree.one_sided.isdisjoint(tree.callers(f.function))
        ] or causes
        best = max(causes, key=lambda f: (tree.is_library_entry(f.function), f.function.depth))
        best = _catcher(best, causes, tree)
        suggestions.append(_suggestion(best, tree))
        left = [
            f
            for f in left
            if f is not top
            and not tree.is_within(f.function, best.function)
            and not tree.is_within(best.function, f.function)
        ]
    return suggestions


def _suggestion(finding: Finding, tree: CallTree) -> Suggestion:
    return Suggestion(finding, _preset(finding.function, tree), finding.function.replies)


def _catcher(best: Finding, causes: list[Finding], tree: CallTree) -> Finding:
    """An exception is handled after the pad, so go out to the function that catches it.

    A framework's handler would pad every request, and is no choice.
    """
    catchers = [
        f
        for f in causes
        if not f.raises_for
        and tree.is_within(best.function, f.function)
        and f.function.package == best.function.package
    ]
    return max(catchers, key=lambda f: f.function.depth, default=best)


def _preset(function: Function, tree: CallTree) -> str | None:
    """An offset holds for one build only. Nothing in nginx but auth_basic calls ngx_crypt()."""
    if function.replies:  # the handler does not, so this is one of its callers
        return None
    crypts = (other for other in tree.functions.values() if other.symbol == "ngx_crypt")
    if not function.symbol and any(tree.is_within(crypt, function) for crypt in crypts):
        return "nginx-auth-basic"
    return None
