# SPDX-License-Identifier: MIT
"""What `find` found, as text with a ready policy, and as JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from fixedtime.find.function import JAVA
from fixedtime.find.rank import Finding, Ranking, Remainder, Suggestion
from fixedtime.report import format_p, printable, table
from fixedtime.units import format_time

FORMAT_VERSION = 1


def as_record(ranking: Ranking) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "functions": [
            {
                "function": f.function.label,
                "hook": f.function.hook,
                "shift_ns": f.shift_ns,
                "p_value": f.p_value,
                "calls": f.calls,
                "only_class": f.only_class,
                "calls_differ": f.calls_differ,
                "sends_reply": f.function.replies,
                "reads_request": f.function.reads,
                "waits": f.function.waits,
                "raises_for": f.raises_for,
            }
            for f in ranking.findings
        ],
        "suggestions": [
            {
                "hook": s.finding.function.hook,
                "preset": s.preset,
                "until": "reply" if s.until_reply else "return",
            }
            for s in ranking.suggestions
        ],
        "in_callers": [
            {"caller": r.caller.label, "callee": r.callee.label, "shift_ns": r.shift_ns}
            for r in ranking.remainders
        ],
        "unexplained_ns": ranking.unexplained_ns,
        "unresolved_ns": ranking.unresolved_ns,
    }


def as_text(ranking: Ranking, names: tuple[str, str], top: int) -> str:
    findings, suggestions = ranking.findings, ranking.suggestions
    noise = f"noise could hide a difference of {format_time(ranking.unresolved_ns)}"
    if not findings:
        return f"No function's time differs, but {noise}; raise --samples."
    first, second = map(printable, names)
    chosen = [s.finding for s in suggestions]
    shown = [f for place, f in enumerate(findings) if place < top or f in chosen]
    rows = [["function", "shift", "p", "calls"]] + [
        [
            printable(f.function.label),
            format_time(f.shift_ns, signed=True),
            format_p(f.p_value),
            " / ".join(f"{count:,.1f}".removesuffix(".0") for count in f.calls),
        ]
        for f in shown
    ]
    remarks = ["", *("<- protect this" if f in chosen else _remark(f) for f in shown)]
    lines = [f'Time of "{second}" minus "{first}" in one sample, callees included:', ""]
    lines += [f"{row}  {remark}".rstrip() for row, remark in zip(table(rows), remarks, strict=True)]
    if len(shown) < len(findings):
        lines.append(f"and {len(findings) - len(shown)} smaller differences (--top shows more)")

    warnings = []
    if any(f.calls_differ or f.only_class for f in shown):
        warnings.append("padding a function that one class calls more widens the gap")
    if any(f.function.replies for f in shown) and not any(s.until_reply for s in suggestions):
        warnings.append("a function that sends the reply does so before its pad")
    if ranking.is_guess:
        warnings.append(
            "the suggestion is a coroutine that waits more often for one class; its waits are "
            "not timed, so measure whether they hold the difference"
        )
    warnings += slow_client_warnings(suggestions)
    paddable = [f.function for f in findings if not f.warnings]
    warnings += (_in_caller(rest, rest.caller in paddable) for rest in ranking.remainders)
    for finding in (s.finding for s in suggestions if not s.until_reply):
        inner = [
            f for f in findings if f.raises_for and f.function.caller == finding.function.index
        ]
        if inner and not finding.raises_for:
            warnings.append(
                f"{_raising(inner[0])}, so part of the difference lies in its caller; "
                f"pad {printable(finding.function.label)}, which catches it"
            )
        elif finding.raises_for and all(r.callee != finding.function for r in ranking.remainders):
            warnings.append(f"{_raising(finding)}, which its caller handles after the pad")
    if rest := ranking.unexplained_ns:
        holder = ranking.holder
        if holder and holder.warnings and holder not in chosen:
            warnings.append(
                f"the difference lies in {printable(holder.function.label)} itself, or in what it "
                f"calls untraced, such as an exception's unwinding ({_remark(holder)})"
            )
        warnings.append(
            f"{format_time(rest)} of the difference lies in no function that can be "
            "padded; try --inside LIBRARY, or change the program"
        )
    if ranking.unresolved_ns > ranking.largest_ns:
        warnings.append(f"{noise}, more than any above; raise --samples")
    if warnings:
        lines += ["", *(f"warning: {warning}" for warning in warnings)]
    if suggestions:
        lines += ["", '# Put this in a policy; "fixedtime profile" then writes the budget.']
        lines += policy_lines(suggestions)
    return "\n".join(lines)


def slow_client_warnings(suggestions: Sequence[Suggestion]) -> Iterator[str]:
    for function in (s.finding.function for s in suggestions if s.finding.function.reads):
        yield (
            f"{printable(function.label)} also reads from the client, who can send slowly, use up "
            "the budget and see the leak again; put a proxy in front that buffers requests"
        )


def _remark(finding: Finding) -> str:
    raises = [f'raises for "{finding.raises_for}"'] if finding.raises_for else []
    return printable("; ".join(finding.warnings + raises))


def _raising(finding: Finding) -> str:
    return printable(f'{finding.function.label} raises an exception for "{finding.raises_for}"')


def _in_caller(rest: Remainder, is_paddable: bool) -> str:
    caller, callee = printable(rest.caller.label), printable(rest.callee.label)
    cause = "as when it handles an error or an exception for one class"
    if rest.raises_for:
        cause = f'which raises an exception for "{printable(rest.raises_for)}"'
    mend = "pad the caller instead, or measure" if is_paddable else "measure"
    return (
        f"{format_time(abs(rest.shift_ns))} of the difference lies in the caller {caller}, outside "
        f"{callee}, {cause}; the pad leaves that, so {mend} what remains"
    )


def policy_lines(suggestions: Sequence[Suggestion]) -> list[str]:
    lines: list[str] = []
    for number, suggestion in enumerate(suggestions, 1):
        function = suggestion.finding.function
        name = suggestion.preset or function.symbol.rpartition(":")[2] or function.label
        name = name.rpartition(".")[2] if function.library == JAVA else name
        section = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("_-")[:40]
        lines.append(f"[{section}-{number}]" if len(suggestions) > 1 else f"[{section}]")
        hook = f"hook = {printable(function.hook or '')}"
        if suggestion.preset:
            lines += [f"preset = {suggestion.preset}", f"# or, for this build only: {hook}"]
        else:
            lines.append(hook)
        if suggestion.until_reply:
            lines.append("until = reply")
        if function.library == JAVA:  # any Java thread blocks now and then, at a safepoint
            lines.append("stalls = absorb")
    return lines
