# SPDX-License-Identifier: MIT
"""Go from two classes of input to a policy and a report.

Measures the leak, finds the function that causes it, gives that a budget, and
measures again. If a leak is left, it tries a wider span. Each value of --classes
replaces {} in turn. They must include the slowest input. With --url, CMD is a
server, which protect starts and stops, and a bystander watches it too.

  fixedtime protect --classes short.key long.key -- ./sign {}
  fixedtime protect --classes alice bobby --names known unknown \\
      --url http://127.0.0.1:8080/ --user '{}:wrong' -- nginx -c /srv/test.conf

CMD also runs UNPROTECTED, so use a test instance and test keys. No service is
changed without --enable. The report calls the classes "first" and "second"
unless --names is given. Go and Node.js cannot be hooked: for those, the report
points to the nginx module.

Exit status: 0 no leak within the stated bound, 1 a leak is left, 2 bad input,
3 inconclusive.
"""

import argparse
import contextlib
import datetime
import json
import os
import signal
import stat
import sys
from typing import TYPE_CHECKING

from fixedtime.errors import UserError
from fixedtime.find.options import add_tracing_options
from fixedtime.measure import options
from fixedtime.measure.masking import PLACEHOLDER
from fixedtime.units import parse_time

if TYPE_CHECKING:
    from fixedtime.protect.outcome import Outcome

POLICY_OPENINGS = {
    "no leak": "no leak showed under it",
    "leak": "A LEAK IS LEFT under it",
    "inconclusive": "the measurement under it was INCONCLUSIVE",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(
        parser, None, "samples of each class for the verdict (default: enough for the bound)"
    )
    add_tracing_options(parser)
    group = parser.add_argument_group("what is written")
    group.add_argument(
        "--policy", default="fixedtime.ini", metavar="FILE", help="default %(default)s"
    )
    group.add_argument(
        "--report", default="fixedtime-report.html", metavar="HTML", help="default %(default)s"
    )
    group.add_argument("--record", metavar="JSON", help="also write the figures to this file")
    group.add_argument("--json", action="store_true", help="print those in place of the summary")
    group.add_argument("--force", action="store_true", help="replace these files if they exist")
    group.add_argument(
        "--enable",
        metavar="UNIT",
        help="if the leak is closed, run enable on this systemd service, which restarts it",
    )
    group = parser.add_argument_group("the evidence")
    group.add_argument(
        "--bound",
        metavar="TIME",
        help="the smallest leak that must be ruled out (default: half of the one found, "
        "with samples enough for a tenth if they fit)",
    )
    group.add_argument(
        "--max-time",
        metavar="TIME",
        help="without --samples, take no more in one measurement than fit "
        "(default 100s, or up to 420s where a verdict needs it)",
    )
    group.add_argument(
        "--margin",
        type=float,
        default=50,
        metavar="PERCENT",
        help="added to the slowest profiled call (default %(default)s)",
    )
    group.add_argument(
        "--tries", type=int, default=3, metavar="N", help="policies to try (default %(default)s)"
    )
    group.add_argument(
        "--until", choices=options.ENDS, help="what ends a request's time (default first-byte)"
    )
    group.add_argument(
        "--no-pin", action="store_true", help="let a command use every CPU, which adds noise"
    )
    choice = group.add_mutually_exclusive_group()
    choice.add_argument(
        "--bystander",
        metavar="URL",
        help="what the bystander gets (default /; with bare data it sends the second class)",
    )
    choice.add_argument("--no-bystander", action="store_true", help="leave the bystander out")
    parser.set_defaults(delay=None, pair=False)


def run(args: argparse.Namespace) -> int:
    from fixedtime.judge import Verdict
    from fixedtime.measure import record
    from fixedtime.protect import outputs, page, summary
    from fixedtime.protect.steps import Steps

    _check_options(args)
    bound_ns = parse_time(args.bound, "--bound") if args.bound is not None else None
    seconds = parse_time(args.max_time, "--max-time") / 1e9 if args.max_time is not None else None
    paths = {"--policy": args.policy, "--report": args.report, "--record": args.record}
    outputs.check(paths, args.force)
    # The classes are secrets as often as not, and the report is made to be passed on.
    args.names = args.names or ["first", "second"]
    args.no_bystander |= args.until == "handshake"
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    outcome = Steps(args, bound_ns, seconds).take()

    setting, text = record.setting(args, started), _policy_text(outcome, started)
    policy = text and outputs.write(args.policy, text, args.force)
    if policy:  # the library refuses a policy that others can write
        os.chmod(policy, stat.S_IMODE(os.stat(policy).st_mode) & ~0o022)
    report = outputs.write(args.report, page.render(outcome, args, setting, text), args.force)
    figures = json.dumps(summary.as_record(outcome, args, policy) | setting, indent=2)
    written = [policy, report, args.record and outputs.write(args.record, figures, args.force)]
    print(
        f"wrote {', '.join(filter(None, written))}{'' if policy else '; no policy'}\n",
        file=sys.stderr,
    )
    print(figures if args.json else summary.as_text(outcome, args), flush=True)

    if args.enable and policy and outcome.last.verdict == Verdict.NO_LEAK:
        return _enable(args.enable, policy)
    if args.enable:
        print(f"fixedtime: {args.enable} is unchanged, as no leak was closed", file=sys.stderr)
    return outcome.last.verdict.exit_status


def _check_options(args: argparse.Namespace) -> None:
    from fixedtime.judge import MIN_SAMPLES_WITH_BOUND
    from fixedtime.measure.answers import check_expectations
    from fixedtime.service import dropin
    from fixedtime.service.systemd import Service

    options.check_options(args)
    check_expectations(args)
    if not args.command:
        raise UserError("protect must start the server to trace it; give its command after --")
    if args.samples and args.samples < MIN_SAMPLES_WITH_BOUND:
        raise UserError(
            f"--samples {args.samples} can show nothing; give at least {MIN_SAMPLES_WITH_BOUND}"
        )
    if args.tries < 1:
        raise UserError(f"--tries {args.tries} tries nothing; give at least 1")
    if not 0 <= args.margin <= 10_000:
        raise UserError(f"--margin {args.margin:g} is out of range; write 0 to 10000 percent")
    for option in ("until", "bystander"):
        if getattr(args, option) and not args.url:
            raise UserError(f"--{option} needs --url; add that")
    if args.until == "handshake" and args.bystander:
        raise UserError("--bystander times replies; drop --until handshake")
    if PLACEHOLDER in (args.bystander or ""):
        raise UserError("--bystander is the same for both classes; take {} out of it")
    if args.enable:
        dropin.check_root("protect --enable")
        if Service.show(args.enable)["LoadState"] != "loaded":
            raise UserError(f'--enable {args.enable}: no such service; see "systemctl list-units"')


def _policy_text(outcome: "Outcome", started: str) -> str | None:
    if not outcome.chosen:
        return None
    state = POLICY_OPENINGS[outcome.last.verdict]
    return f'# By "fixedtime protect", {started}: {state}.\n{outcome.chosen.policy}'


def _enable(unit: str, policy: str) -> int:
    from fixedtime.commands import enable

    parser = argparse.ArgumentParser()
    enable.configure(parser)
    with contextlib.redirect_stdout(sys.stderr):
        return enable.run(parser.parse_args([f"--policy={policy}", "--", unit]))
