# SPDX-License-Identifier: MIT
"""A measurement as text for people, and as a JSON record that can be filed."""

import argparse
import os
import platform
from collections.abc import Iterator
from typing import Any

from fixedtime import report
from fixedtime.judge import Verdict
from fixedtime.measure import masking, options
from fixedtime.measure.run import Run, View
from fixedtime.system import machine
from fixedtime.units import format_time
from fixedtime.version import version

OTHER_OBSERVERS = ("bystander", "pair")


def setting(args: argparse.Namespace, started: str) -> dict[str, Any]:
    """What was measured, where and with what."""
    target: dict[str, Any] = {"command": masking.command(args.command)}
    if args.url:
        target = {"url": masking.url(args.url), "until": args.until or "every moment"}
        target |= masking.request(args)
        if args.bystander:
            target["bystander"] = masking.url(args.bystander)
    elif args.client:
        target = {"command": masking.command(args.client)}
    if args.command and options.has_server(args):
        target["server"] = masking.command(args.command)
    if args.class_lists:
        target["class_lists"] = args.class_lists
    return {
        "version": version(),
        "started": started,
        "system": platform.platform(),
        "machine": {"cpu": machine.cpu(), "cpus": os.cpu_count(), "kernel": platform.release()},
        "target": target,
        "expect": args.expect,
    }


def as_record(run: Run) -> dict[str, Any]:
    """The judge's keys are those of the observer with the worst verdict."""
    observers = [
        {
            "name": view.observer.name,
            **report.as_record(view.judgement),
            "moment": view.moment,
            "moments": {name: report.as_record(each) for name, each in view.moments.items()},
            **view.observer.as_record(),
        }
        for view in run.views
    ]
    return {
        **report.as_record(run.worst.judgement),
        "observer": run.worst.observer.name,
        "observers": observers,
        **run.worst.observer.answers.as_record(),
        **run.protection.as_record(),
        "notes": run.notes,
    }


def as_text(run: Run, is_request: bool) -> str:
    lines = [*run.protection.lines(), *(f"note: {note}" for note in run.notes)]
    if is_request:
        tried = [view.observer.name for view in run.views]
        others = ", ".join(f"--{name}" for name in OTHER_OBSERVERS if name not in tried)
        lines.append(f"observers tried: {', '.join(tried)}{others and '; not tried: '}{others}")
    # The last line is the verdict that the exit status gives.
    for view in sorted(run.views, key=lambda view: view is run.worst):
        if view.observer.name != "requester":
            lines += ["", f"The {view.observer.name}: {view.observer.sees}."]
        lines += [*view.observer.lines(), *moment_lines(view), "", report.as_text(view.judgement)]
    return "\n".join(lines)


def moment_lines(view: View) -> Iterator[str]:
    """For a reply that came in pieces."""
    for name, judgement in view.moments.items() if len(view.moments) > 1 else ():
        shift = f", shift {format_time(judgement.shift.ns, True)}" if judgement.shift else ""
        shown = "; the figures are of this moment" * (name == view.moment)
        yield f"at the {name}: {judgement.verdict}{shift}{shown}"


def comparison_notes(before: Run, after: Run) -> Iterator[str]:
    if all(view.judgement.verdict != Verdict.LEAK for view in before.views):
        yield "no leak showed before protection either, so this does not show that it closes one"
    yield from shown_more(before, after)


def shown_more(before: Run, after: Run) -> Iterator[str]:
    for old, new in zip(before.views, after.views, strict=True):
        was, now = old.judgement.bound_ns, new.judgement.shift
        if was is not None and now and max(now.low_ns, -now.high_ns) > was:
            yield (
                f"protection shows the {new.observer.name} MORE than before: "
                f"{format_time(abs(now.ns))}, where it saw under {format_time(was)}"
            )
