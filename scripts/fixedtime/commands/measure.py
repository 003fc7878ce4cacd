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
import dataclasses
import datetime
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fixedtime import judge_options, policy
from fixedtime.errors import UserError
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
        help="what ends a request's time (default first-byte)",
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


def run(args: argparse.Namespace) -> int:
    from fixedtime.measure import record
    from fixedtime.measure.run import Measurement

    measurement = Measurement(args, _check_options(args))
    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    if args.profile:
        print(measurement.profile(args.policy), end="\n\n", file=sys.stderr)
    before = measurement.run(None, "Before") if args.policy else None
    if before and not args.json:
        print(f"== Before\n{record.as_text(before, bool(args.url))}\n\n== After", flush=True)
    result = measurement.run(args.policy, "After" if before else "Measuring")

    whole = record.setting(args, started)
    if before:
        result.notes.extend(record.comparison_notes(before, result))
        whole["before"] = record.as_record(before)
    text = json.dumps(record.as_record(result) | whole, indent=2)
    if args.record:
        Path(args.record).write_text(text + "\n")
    _write_files(args, before, result)
    print(text if args.json else record.as_text(result, bool(args.url)))
    return result.worst.judgement.verdict.exit_status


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
    for option in ("record", "save"):
        if path := getattr(args, option):
            judge_options.check_writable(f"--{option}", path)
    return judge_options.check_options(args)


def _write_files(args: argparse.Namespace, before: "Run | None", result: "Run") -> None:
    from fixedtime import timings

    view = result.worst
    if args.save:
        # A pair's gaps have a sign, and a file's times have none. The shift stays as it is.
        ns = view.timings.ns - min(view.timings.ns.min(), 0)
        timings.write(args.save, dataclasses.replace(view.timings, ns=ns))
    if args.plot:
        from fixedtime import plot

        if before:
            old = before.views[result.views.index(view)]
            rows = (old.timings, old.judgement), (view.timings, view.judgement)
            plot.plot_before_after(args.plot, *rows)
        else:
            plot.plot(args.plot, view.timings, view.judgement)
