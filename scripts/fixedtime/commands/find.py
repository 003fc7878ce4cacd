# SPDX-License-Identifier: MIT
"""Suggest which function to protect.

Runs your program with its functions timed, on two classes of input, and ranks
the functions whose time differs. Each value of --classes replaces {} in turn.
With --url, CMD is a server: find starts it, sends the requests and stops it.

  fixedtime find --classes short.key long.key -- ./sign {}
  fixedtime find --classes alice bobby --url http://127.0.0.1:8080/ --user '{}:wrong' \\
      -- nginx -c /srv/test.conf

Exit status: 0 a hook is suggested, 2 bad input, 3 nothing to suggest.
"""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from fixedtime.errors import UserError
from fixedtime.measure import options
from fixedtime.measure.masking import PLACEHOLDER

if TYPE_CHECKING:
    from fixedtime.find.trace import Trace
    from fixedtime.measure.loop import Sample

# With fewer, even the clearest difference cannot reach the judge's significance.
MIN_SAMPLES = 50


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, samples=300)
    parser.add_argument(
        "--inside",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="also trace this library's unexported functions; under Python, trace it at all",
    )
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="trace nothing in this library or program",
    )
    parser.add_argument("--top", type=int, default=20, metavar="N", help="rows shown (default 20)")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")


def run(args: argparse.Namespace) -> int:
    from fixedtime.find import rank, report, runtimes
    from fixedtime.measure.answers import Answers, check_expectations
    from fixedtime.measure.command import find_program
    from fixedtime.measure.loop import paired_order

    options.check_options(args)
    if not args.command:
        raise UserError("find must start the server to trace it; give its command after --")
    if args.samples < MIN_SAMPLES:
        raise UserError(f"--samples {args.samples} can show nothing; give at least {MIN_SAMPLES}")
    check_expectations(args)
    order, names = paired_order(args.samples), options.class_names(args)
    runtimes.refuse_go(
        [find_program(args.command[0].replace(PLACEHOLDER, args.classes[0]))], args.skip
    )
    answers = Answers(names, args.expect)
    with contextlib.ExitStack() as stack:
        trace, sample = _start(args, stack)

        answers.check(0, sample(0))
        runtimes.refuse_go(trace.programs(), args.skip)
        runtimes.refuse_node(trace.node(), args.skip)
        live = trace.survey(lambda index: answers.check(index, sample(index)))
        _check_coverage(args, trace)
        functions = trace.collect(lambda index: answers.add(index, sample(index)), order, live)

    ranking = rank.rank(functions, order, names)
    if args.json:
        counts = {"classes": names, "traced": len(functions), "too_brief": trace.too_brief}
        print(json.dumps(report.as_record(ranking) | counts | answers.as_record(), indent=2))
    else:
        brief = f" and left out {trace.too_brief} too brief to time" if trace.too_brief else ""
        print(*answers.lines(), sep="\n")
        print(f"Traced {len(functions):,} functions over {len(order):,} samples{brief}.")
        print(report.as_text(ranking, names, args.top))
    if doubt := answers.doubt():
        print(f"fixedtime: warning: {doubt}", file=sys.stderr)
    return 0 if ranking.suggestions else 3


def _start(
    args: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple["Trace", Callable[[int], "Sample"]]:
    """The table, and a function that takes one sample of a class."""
    from fixedtime.find.trace import Trace
    from fixedtime.measure.client import Client
    from fixedtime.measure.command import Command, CommandDied
    from fixedtime.measure.request import Request
    from fixedtime.measure.server import serving

    variants = [options.for_class(args, value) for value in args.classes]
    if args.url:
        requests = [
            Request(v, "last-byte" if v.url.startswith("http") else "first-byte") for v in variants
        ]
        if requests[0].address != requests[1].address:
            raise UserError("the classes name different hosts or ports; find traces one server")
        trace = Trace(args.command, True, args.inside, args.skip)
        stack.enter_context(serving(args.command, trace.environment(), requests[0]))
        client = stack.enter_context(contextlib.closing(Client()))
        client.await_upstream(requests[0])
        client.check_silence(requests[0], 0)
        return trace, lambda index: client.sample(requests[index])

    trace = Trace(args.command, False, args.inside, args.skip)
    commands = [Command(variant, trace.environment()) for variant in variants]

    def take(index: int) -> "Sample":
        try:
            return commands[index].sample()
        except CommandDied as error:
            raise UserError(
                f"{error}. If it does, it cannot be traced as it is (coroutines cannot); "
                f"--skip some of: {' '.join(sorted(trace.libraries()))}"
            ) from None

    return trace, take


def _check_coverage(args: argparse.Namespace, trace: "Trace") -> None:
    libraries = trace.libraries()
    if trace.is_empty():
        raise UserError(
            f"{args.command[0]}: nothing was traced; a static or setuid program ignores "
            "LD_PRELOAD, and cannot be hooked either"
        )
    for name in set(args.inside) - libraries:
        raise UserError(f"--inside {name}: not loaded; choose from {' '.join(sorted(libraries))}")
