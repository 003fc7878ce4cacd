# SPDX-License-Identifier: MIT
"""Go from two classes of input to a policy and a report.

Measures the leak, finds the function that causes it, gives that a budget, and
measures again. If a leak is left, it tries a wider span. Each value of --classes
replaces {} in turn. They must include the slowest input. With --url, CMD is a
server, which protect starts and stops, and a bystander watches it too.

  fixedtime protect --classes short.key long.key -- ./sign {}
  fixedtime protect --classes alice bobby --names known unknown \\
      --url http://127.0.0.1:8080/ --user '{}:wrong' -- nginx -c /srv/test.conf

Where no hook fits an HTTP server, as with Go, Node.js and PHP, or with --front,
protect puts nginx in front of it, and also writes fixedtime-nginx.conf. For a
protocol that needs a real client, --client names the command to time.

CMD also runs UNPROTECTED, so use a test instance and test keys. No service is
changed without --enable. The report calls the classes "first" and "second"
unless --names is given.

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
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixedtime.errors import UserError
from fixedtime.find.options import add_tracing_options
from fixedtime.measure import options
from fixedtime.measure.masking import PLACEHOLDER
from fixedtime.units import parse_time

if TYPE_CHECKING:
    from fixedtime.protect.outcome import Outcome
    from fixedtime.protect.outputs import Writer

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
    parser.add_argument(
        "--front", action="store_true", help="try no hook, and put nginx in front of the server"
    )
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
        help="added to the profiled budget (default %(default)s)",
    )
    group.add_argument(
        "--tries", type=int, default=3, metavar="N", help="hooks to try (default %(default)s)"
    )
    group.add_argument(
        "--until", choices=options.ENDS, help="time only this (default: judge every moment)"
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
    from fixedtime.protect import front, outputs
    from fixedtime.protect.steps import Steps

    _check_options(args)
    bound_ns = parse_time(args.bound, "--bound") if args.bound is not None else None
    seconds = parse_time(args.max_time, "--max-time") / 1e9 if args.max_time is not None else None
    paths = {"--policy": args.policy, "--report": args.report, "--record": args.record}
    if args.front:
        front.installed()
        paths["--front"] = front.CONFIGURATION
    outputs.check(paths, args.force)
    # The classes are secrets as often as not, and the report is made to be passed on.
    args.names = args.names or ["first", "second"]
    args.no_bystander |= args.until == "handshake"
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    outcome = Steps(args, bound_ns, seconds).take()

    writer = outputs.Writer(args.force)
    policy = _deliver(outcome, args, record.setting(args, started), writer)

    if outcome.stop_status:
        return outcome.stop_status
    is_hooked = outcome.chosen and not outcome.chosen.candidate.front
    if args.enable and policy and is_hooked and outcome.last.verdict == Verdict.NO_LEAK:
        return _enable(args.enable, policy) or 2 * writer.has_failed
    if args.enable:
        print(f"fixedtime: {args.enable} is unchanged, as no hook closed a leak", file=sys.stderr)
    return outcome.last.verdict.exit_status or 2 * writer.has_failed


def _deliver(
    outcome: "Outcome", args: argparse.Namespace, setting: dict[str, Any], writer: "Writer"
) -> str | None:
    """Prints the verdict before the slow and large files. Returns the policy's path."""
    from fixedtime.protect import front, page, summary

    policy = text = configuration = None
    if chosen := outcome.chosen:
        state = POLICY_OPENINGS[outcome.last.verdict]
        opening = f'# By "fixedtime protect", {setting["started"]}: {state}.\n'
        text = opening + chosen.policy
        if policy := writer.write(args.policy, text, is_short=True):
            # The library refuses a policy that others can write.
            os.chmod(policy, stat.S_IMODE(os.stat(policy).st_mode) & ~0o022)
        if nginx := chosen.candidate.front:
            configuration = opening + nginx.configuration(Path(policy or args.policy), Path())
            path = writer.write(front.CONFIGURATION, configuration, is_short=True)
            outcome.configuration = path and os.path.abspath(path)
    figures = json.dumps(summary.as_record(outcome, args, policy) | setting, indent=2)
    print(file=sys.stderr)
    print(figures if args.json else summary.as_text(outcome, args), flush=True)
    if args.record:
        writer.write(args.record, figures)
    files = {"Policy": text, "nginx": configuration}
    writer.write(args.report, page.render(outcome, args, setting, files))
    written = ", ".join(writer.written) or "nothing"
    print(f"\nwrote {written}{'' if policy else '; no policy'}", file=sys.stderr)
    return policy


def _check_options(args: argparse.Namespace) -> None:
    from fixedtime.judge import MIN_SAMPLES_WITH_BOUND
    from fixedtime.measure.answers import check_expectations
    from fixedtime.service import dropin
    from fixedtime.service.systemd import Service

    options.check_options(args)
    check_expectations(args)
    if args.front and not (args.url or "").startswith("http"):
        raise UserError("--front holds HTTP replies; give an http:// or https:// --url")
    if args.front and args.enable:
        raise UserError("--enable hooks a service, and --front needs no hook; drop one")
    if not args.command and not args.front:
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


def _enable(unit: str, policy: str) -> int:
    from fixedtime.commands import enable

    parser = argparse.ArgumentParser()
    enable.configure(parser)
    with contextlib.redirect_stdout(sys.stderr):
        return enable.run(parser.parse_args([f"--policy={policy}", "--", unit]))
