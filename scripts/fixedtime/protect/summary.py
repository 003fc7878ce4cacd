# SPDX-License-Identifier: MIT
"""The outcome in words and figures, which the terminal, the page and the JSON share."""

import argparse
import shlex
from collections.abc import Iterator
from typing import Any

from fixedtime import report
from fixedtime.find.runtimes import NGINX
from fixedtime.judge import Verdict
from fixedtime.measure import record
from fixedtime.measure.moments import LAST
from fixedtime.measure.observers import Bystander
from fixedtime.measure.protection import Protection
from fixedtime.measure.run import View
from fixedtime.protect import throughput
from fixedtime.protect.outcome import Attempt, Measured, Outcome, shift_ns
from fixedtime.units import format_time

Table = list[list[str]]  # the first row holds the headings

# From this share of calls, overtimes are a likely cause of what is left.
MANY_OVERTIMES = 0.01


def view_result(view: View, beside_leak: bool = False) -> str:
    """A run ends at the first leak that anyone sees, however few samples the others have."""
    judgement, shift = view.judgement, view.judgement.shift
    if judgement.verdict == Verdict.LEAK:
        has_size = shift and shift.low_ns * shift.high_ns > 0
        when = f" at the {view.moment}" * (len(view.moments) > 1)
        size = f" of {format_time(shift_ns(view))}" if has_size else ", with no clear shift"
        return f"leak{size}{when}"
    if judgement.bound_ns is None:
        return str(judgement.verdict)
    verdict = "none found" if beside_leak and not view.doubt else judgement.verdict
    return f"{verdict}; under {format_time(judgement.bound_ns)}"


def result(measured: Measured) -> str:
    return ". ".join(
        f"{view.observer.name}: {view_result(view, bool(measured.leaking))}"
        for view in measured.run.views
    )


def attempt_result(attempt: Attempt) -> str:
    if attempt.after and not attempt.fault:
        return result(attempt.after)
    return f"rejected: {attempt.fault}"


def headline(outcome: Outcome) -> str:
    before, after, last = outcome.before, outcome.after, outcome.last
    is_search = not outcome.is_check
    was = f"a {view_result(before.leaking)}" if before.leaking else "no leak to be seen"
    if last.leaking:
        sees = f"the {last.leaking.observer.name} sees a {view_result(last.leaking)}"
        if not after:
            return f"LEAK: {sees}" + ", and no policy was found that closes it" * is_search
        return f"LEAK: under the {'best ' * is_search}policy {sees}; unprotected, there was {was}"
    if last.verdict == Verdict.INCONCLUSIVE:
        worst = last.run.worst
        state = f"there was {was}, and none shows now" if after else "no leak shows"
        return f"INCONCLUSIVE: {state}, but for the {worst.observer.name}: {worst.judgement.reason}"
    bound = f"any shift is under {format_time(last.bound_ns)} for every observer tried"
    if after:
        return f"NO LEAK: there was {was}; under the policy no test rejects, and {bound}"
    if is_search:
        return f"NO LEAK: none shows unprotected, so no policy is needed; {bound}"
    return f"NO LEAK: no test rejects, and {bound}"


def _stages(outcome: Outcome) -> dict[str, Measured]:
    if outcome.is_check and not outcome.after:
        return {"result": outcome.before}
    return {"before": outcome.before} | ({"after": outcome.after} if outcome.after else {})


def observers(outcome: Outcome) -> Table:
    stages = _stages(outcome)
    rows = [["observer", *(word for name in stages for word in (name, "samples"))]]
    for place, first in enumerate(outcome.before.run.views):
        rows.append([first.observer.name])
        for stage in stages.values():
            view = stage.run.views[place]
            rows[-1] += view_result(view, bool(stage.leaking)), f"2 × {len(view.timings.ns) // 2:,}"
    return rows


def cost(outcome: Outcome, is_server: bool) -> Table:
    if not outcome.after:
        return []
    rows = [["", "before", "after", "change"]]
    views = (each.run.views[0] for each in (outcome.before, outcome.after))
    old, new = (view.moments.get(LAST, view.judgement).classes for view in views)
    for was, now in zip(old, new, strict=True):
        added = format_time(now.median_ns - was.median_ns, signed=True)
        times = format_time(was.median_ns), format_time(now.median_ns)
        rows.append([f'median time of "{report.printable(was.name)}"', *times, added])
    if outcome.is_check:
        return rows
    first, second = outcome.before.per_second, outcome.after.per_second
    what = f"requests a second, {throughput.CLIENTS} clients" if is_server else "runs a second"
    rates = (f"{rate:,.{rate < 100:d}f}" if rate else "failed" for rate in (first, second))
    change = f"{second / first - 1:+.0%}" if first and second else ""
    return [*rows, [what, *rates, change]]


def long_inputs(outcome: Outcome) -> Table:
    rows = [["long input", "before", "after", "budget"]]
    tried = outcome.after.long_inputs if outcome.after else []
    for old, new in zip(outcome.before.long_inputs, tried, strict=False):
        answers = (
            f"{each.answer} in {format_time(each.ns)}" if each.ns else each.answer
            for each in (old, new)
        )
        rises = "; ".join(_rises(new.protection))
        rows.append([new.label, *answers, rises or "does not rise"])
    return rows if rows[1:] else []


def _rises(protection: Protection) -> Iterator[str]:
    for name, (written_ns, now_ns) in protection.budgets.items():
        if (protection.counters or {})[name]["raises"]:
            to = f" to {format_time(now_ns)}" * (now_ns > written_ns)
            yield f"[{name}] rises from {format_time(written_ns)}{to}"


def advice(outcome: Outcome, args: argparse.Namespace) -> Iterator[str]:
    """How to deploy, or what to do about a leak that is left or a verdict that is missing."""
    last = outcome.last
    nginx = outcome.chosen and outcome.chosen.candidate.front
    if nginx and outcome.configuration:
        yield (
            f"Run nginx -c {shlex.quote(outcome.configuration)}, send all clients to its port "
            f"{nginx.port}, and close the server's own port to them."
        )
    if outcome.stop_status:
        yield "The run was interrupted, so this is only what it had found until then."
    if last.verdict == Verdict.NO_LEAK:
        return
    if outcome.obstacle:
        yield f"{outcome.obstacle}."
    for name, counts in (last.run.protection.counters or {}).items():
        if counts["overtimes"] > MANY_OVERTIMES * counts["calls"]:
            yield (
                f"{counts['overtimes']:,} of {counts['calls']:,} calls of [{name}] overran the "
                "budget, which can itself leak. Raise --margin, or use an idle machine."
            )
    is_tried = any(each.candidate.front for each in outcome.attempts)
    is_new = not is_tried and NGINX not in str(outcome.obstacle)
    if last.leaking and (args.url or "").startswith("http") and is_new:
        yield f"{NGINX}."
    if not last.leaking and not any(view.doubt for view in last.run.views):
        yield f"Raise --samples{' or --max-time' * (not outcome.is_check)}, or widen --bound."


def warnings(outcome: Outcome) -> Iterator[str]:
    """What this run showed, and the verdict does not."""
    yield from outcome.last.run.notes
    yield from outcome.last.run.protection.warnings
    if not (outcome.chosen and outcome.after):
        return
    yield from outcome.chosen.candidate.warnings
    for name, (written_ns, now_ns) in outcome.after.run.protection.budgets.items():
        if now_ns > written_ns:
            yield (
                f"these very inputs raised the budget of [{name}] from {format_time(written_ns)} "
                f"to {format_time(now_ns)}, at which it was measured; raise --margin"
            )
    for each in outcome.after.long_inputs:
        for rise in _rises(each.protection):
            yield (
                f"after {each.label}, {rise}, and other clients wait longer until it falls; "
                "limit that length, or put such an input in both classes"
            )
    for other in outcome.attempts:
        left_ns = other.after.leak_ns if other.after and not other.fault else 0.0
        if not outcome.after.leaking and 0 < left_ns < outcome.after.bound_ns:
            yield (
                f"{other.candidate.label} left {format_time(left_ns)}, which is within the bound "
                "of the chosen policy, so that one may leave as much"
            )


def not_covered(outcome: Outcome, args: argparse.Namespace) -> Iterator[str]:
    last = outcome.last
    yield "Other inputs. Only these two classes were compared" + (
        "; one that takes longer than both overruns the budget, which shows until that has risen."
        if outcome.after
        else "."
    )
    yield "What is answered: its status, text and size. Padding hides only when."
    if not last.leaking:
        judgement = last.run.views[0].judgement
        rate = max(each.late_rate_limit for each in judgement.classes)
        yield f"A shift under the bound, and a leak in late calls at a rate under {rate:.2g}."
    if outcome.chosen and outcome.chosen.candidate.front:
        yield "Any other way to the same code: the server's own port, or a path that is not held."
    if args.url:
        untried = ["two requests that race (measure --pair)", "a client that sends slowly"]
        if any(view.observer.name == Bystander.name for view in last.run.views):
            untried.append("a bystander at another moment (measure --delay)")
        else:
            untried.append("a bystander")
        yield f"Observers that were not tried: {'; '.join(untried)}."
    yield (
        "Observers on the same machine, who can watch caches, CPU time and power. "
        "The manual's threat model says what each protection level does about them."
    )
    if outcome.after:
        yield "Other machines, builds and loads. Profile again where the program will run."


def as_text(outcome: Outcome, args: argparse.Namespace) -> str:
    blocks = [report.table(observers(outcome)), report.table(cost(outcome, bool(args.url)))]
    blocks.append(report.table(long_inputs(outcome)))
    blocks.append([f"warning: {report.printable(text)}" for text in warnings(outcome)])
    blocks.append(list(map(report.printable, [*advice(outcome, args), headline(outcome)])))
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def as_record(outcome: Outcome, args: argparse.Namespace, written: str | None) -> dict[str, Any]:
    """The record of `measure`, and what `protect` adds. `written` is the policy's path."""
    text = outcome.chosen and outcome.chosen.canonical
    return record.as_record(outcome.last.run) | {
        "summary": headline(outcome),
        "policy": text and {"path": written, "text": text},
        "nginx_configuration": outcome.configuration,
        "long_inputs": {
            name: [
                {"input": each.label, "answer": each.answer, "ns": each.ns}
                | {"counters": each.protection.counters, "budgets_ns": each.protection.budgets}
                for each in stage.long_inputs
            ]
            for name, stage in _stages(outcome).items()
        },
        "before": record.as_record(outcome.before.run),
        "per_second": {name: each.per_second for name, each in _stages(outcome).items()},
        "attempts": [
            {
                "protects": each.candidate.label,
                "verdict": each.after and each.after.verdict,
                "leak_ns": each.after and each.after.leak_ns,
                "rejected": each.fault,
                "chosen": each is outcome.chosen,
            }
            for each in outcome.attempts
        ],
        "notes": list(warnings(outcome)),
        "advice": list(advice(outcome, args)),
        "not_covered": list(not_covered(outcome, args)),
    }
