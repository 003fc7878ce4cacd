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
from collections.abc import Callable
from typing import TYPE_CHECKING

from fixedtime.errors import UserError
from fixedtime.measure import options

if TYPE_CHECKING:
    from fixedtime.find.trace import Trace

# With fewer, even the clearest difference cannot reach the judge's significance.
MIN_SAMPLES = 50


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, samples=300)
    parser.add_argument(
        "--inside",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="also trace this library's unexported functions, as in --inside libfoo.so.1",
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
    from fixedtime.find import rank, report
    from fixedtime.measure.loop import paired_order

    options.check_options(args)
    if not args.command:
        raise UserError("find must start the server to trace it; give its command after --")
    if args.samples < MIN_SAMPLES:
        raise UserError(f"--samples {args.samples} can show nothing; give at least {MIN_SAMPLES}")
    order = paired_order(args.samples)
    with contextlib.ExitStack() as stack:
        trace, take = _start(args, stack)
        live = trace.survey(take)
        _check_coverage(args, trace.libraries())
        functions = trace.collect(take, order, live)

    names = options.class_names(args)
    ranking = rank.rank(functions, order, names)
    if args.json:
        counts = {"classes": names, "traced": len(functions), "too_brief": trace.too_brief}
        print(json.dumps(report.as_record(ranking) | counts, indent=2))
    else:
        brief = f" and left out {trace.too_brief} too brief to time" if trace.too_brief else ""
        print(f"Traced {len(functions):,} functions over {len(order):,} samples{brief}.")
        print(report.as_text(ranking, names, args.top))
    return 0 if ranking.suggestions else 3


def _start(
    args: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple["Trace", Callable[[int], object]]:
    """The table, and a function that takes one sample of a class."""
    from fixedtime.measure.server import serving
    from fixedtime.find.trace import Trace
    from fixedtime.measure.command import Command, CommandDied
    from fixedtime.measure.client import Client
    from fixedtime.measure.request import Request

    variants = [options.for_class(args, value) for value in args.classes]
    if args.url:
        requests = [
            Request(v, "last-byte" if v.url.startswith("http") else "first-byte") for v in variants
        ]
        if requests[0].address != requests[1].address:
            raise UserError("the classes name different hosts or ports; find traces one server")
        trace = Trace(requests[0].address[1], args.inside, args.skip)
        stack.enter_context(serving(args.command, trace.environment(), requests[0]))
        client = stack.enter_context(contextlib.closing(Client()))
        return trace, lambda index: client.sample(requests[index])

    trace = Trace(0, args.inside, args.skip)
    commands = [Command(variant, trace.environment()) for variant in variants]

    def take(index: int) -> object:
        try:
            return commands[index].sample()
        except CommandDied as error:
            raise UserError(
                f"{error}. If it does, it cannot be traced as it is (coroutines cannot); "
                f"--skip some of: {' '.join(sorted(trace.libraries()))}"
            ) from None

    return trace, take


def _check_coverage(args: argparse.Namespace, libraries: set[str]) -> None:
    if not libraries:
        raise UserError(
            f"{args.command[0]}: nothing was traced; a static or setuid program ignores "
            "LD_PRELOAD, and cannot be hooked either"
        )
    for name in set(args.inside) - libraries:
        raise UserError(f"--inside {name}: not loaded; choose from {' '.join(sorted(libraries))}")
