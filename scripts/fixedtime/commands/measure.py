# SPDX-License-Identifier: MIT
"""Time two classes of a command or a request, and judge them.

Each value of --classes replaces {} in turn, in random order:

  fixedtime measure --classes short.key long.key -- ./sign {}
  fixedtime measure --classes alice bobby --url http://127.0.0.1:8080/ --user '{}:wrong'

With --url, CMD is a server, which measure starts and stops. With --policy, it
is measured before and after protection:

  fixedtime measure --classes alice bobby --url http://127.0.0.1:8000/login \\
      --csrf csrf_token --data 'user={}&password=wrong' --expect 401 \\
      --policy login.ini -- gunicorn app:app

Exit status: 0 no leak within the stated bound, 1 leak, 2 bad input, 3 inconclusive.
"""

import argparse
import contextlib
import dataclasses
import datetime
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixedtime import judge_options, policy
from fixedtime.errors import UserError
from fixedtime.files import replacing
from fixedtime.measure import options
from fixedtime.measure.masking import PLACEHOLDER

if TYPE_CHECKING:
    from fixedtime.measure.run import Run

# Each option, and the one without which it means nothing.
NEEDS = {
    "until": "url",
    "bystander": "url",
    "pair": "url",
    "delay": "bystander",
    "profile": "policy",
    "margin": "profile",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, samples=2000)
    parser.add_argument(
        "--until",
        choices=options.ENDS,
        help="time only this (default: judge each interim reply, the first byte and the last)",
    )
    group = parser.add_argument_group("observers who send two requests")
    group.add_argument(
        "--bystander",
        metavar="URL",
        help="time a GET of URL, sent on a second connection just after each class's request",
    )
    group.add_argument(
        "--delay",
        metavar="TIME",
        help="how long after (default: a tenth of the slower class's time, at most 1ms)",
    )
    group.add_argument(
        "--pair",
        action="store_true",
        help="send both classes at once, and judge the order and the gap of the replies",
    )
    group = parser.add_argument_group("before and after protection")
    group.add_argument("--policy", metavar="FILE", help="measure CMD without and with this policy")
    group.add_argument(
        "--profile",
        action="store_true",
        help="first write the policy's budgets, by profiling CMD on the same classes",
    )
    group.add_argument("--margin", type=float, metavar="PERCENT", help="as for profile")
    judge_options.add_options(parser)
    parser.add_argument("--record", metavar="JSON", help="also write the JSON to this file")
    parser.add_argument("--save", metavar="CSV", help="keep the samples, for analyze")
    parser.add_argument("--report", metavar="HTML", help="also write the page that protect writes")


def run(args: argparse.Namespace) -> int:
    from fixedtime.measure import record
    from fixedtime.measure.run import Measurement

    if args.report:  # the page is made to be passed on, and the classes may be secrets
        args.names = args.names or ["first", "second"]
    measurement = Measurement(args, _check_options(args))
    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    if args.profile:
        print(measurement.profile(args.policy, margin=args.margin), end="\n\n", file=sys.stderr)
    before = measurement.run(None, "Before") if args.policy else None
    if before and not args.json:
        print(f"== Before\n{record.as_text(before, bool(args.url))}\n\n== After", flush=True)
    result = measurement.run(args.policy, "After" if before else "Measuring")

    whole = record.setting(args, started)
    if before:
        result.notes.extend(record.comparison_notes(before, result))
        whole["before"] = record.as_record(before)
    text = json.dumps(record.as_record(result) | whole, indent=2)
    print(text if args.json else record.as_text(result, bool(args.url)), flush=True)
    has_failed = False
    for name, write in _writers(args, before, result, whole, text):
        try:
            with _draft(Path(name)) as draft:
                write(draft)
        except UserError as error:
            print(f"fixedtime: {error}", file=sys.stderr)
            has_failed = True
    return result.worst.judgement.verdict.exit_status or 2 * has_failed


def _check_options(args: argparse.Namespace) -> float | None:
    from fixedtime.measure.answers import check_expectations

    options.check_options(args)
    check_expectations(args)
    for option, needed in NEEDS.items():
        if getattr(args, option) not in (None, False) and not getattr(args, needed):
            raise UserError(f"--{option} needs --{needed}; add that")
    if args.until == "handshake" and (args.bystander or args.pair):
        raise UserError("--bystander and --pair time replies; drop --until handshake")
    if PLACEHOLDER in (args.bystander or ""):
        raise UserError("--bystander is the same for both classes; take {} out of it")
    if args.policy:
        if not args.command:
            raise UserError("--policy protects a server that measure starts; give it after --")
        policy.load(args.policy, need_budgets=not args.profile)
    for option in ("record", "save", "report"):
        if path := getattr(args, option):
            judge_options.check_writable(f"--{option}", path)
    return judge_options.check_options(args)


def _draft(path: Path) -> contextlib.AbstractContextManager[Path]:
    is_stream = (path.exists() and not path.is_file()) or path.parent == Path("/dev")
    return contextlib.nullcontext(path) if is_stream else replacing(path)


def _writers(
    args: argparse.Namespace, before: "Run | None", result: "Run", whole: dict[str, Any], text: str
) -> Iterator[tuple[str, Callable[[Path], object]]]:
    """Each file that was asked for, and what writes it."""
    from fixedtime import timings

    view = result.worst
    if args.record:
        yield args.record, lambda path: path.write_text(text + "\n")
    if args.save:
        # A pair's gaps have a sign, and a file's times have none. The shift stays as it is.
        ns = view.timings.ns - min(view.timings.ns.min(), 0)
        yield args.save, lambda path: timings.write(path, dataclasses.replace(view.timings, ns=ns))
    if args.report:
        yield args.report, lambda path: path.write_text(_page(args, before, result, whole), "utf-8")
    if args.plot:
        from fixedtime import plot

        if before:
            old = before.views[result.views.index(view)]
            rows = (old.timings, old.judgement), (view.timings, view.judgement)
            yield args.plot, lambda path: plot.plot_before_after(path, *rows)
        else:
            yield args.plot, lambda path: plot.plot(path, view.timings, view.judgement)


def _page(
    args: argparse.Namespace, before: "Run | None", result: "Run", setting: dict[str, Any]
) -> str:
    from fixedtime.protect import page
    from fixedtime.protect.candidates import Candidate
    from fixedtime.protect.outcome import Attempt, Measured, Outcome

    bound_ns = result.worst.judgement.required_bound_ns
    outcome = Outcome(Measured(before or result), bound_ns, is_check=True)
    if before:
        outcome.attempts.append(Attempt(Candidate(args.policy, ""), after=Measured(result)))
    described = result.protection.as_record()["policy"]
    return page.render(outcome, args, setting, {"Policy": described and described["text"]})
