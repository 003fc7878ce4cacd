# SPDX-License-Identifier: MIT
"""Time two classes of a command or a request, and judge them.

Each value of --classes replaces {} in turn, in random order:

  fixedtime measure --classes short.key long.key -- ./sign {}
  fixedtime measure --classes alice bobby --url http://127.0.0.1:8080/ --user '{}:wrong'

Exit status: 0 no leak within the stated bound, 1 leak, 2 bad input, 3 inconclusive.
"""

import argparse
import collections
import contextlib
import dataclasses
import datetime
import functools
import os
import platform
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fixedtime import judge_options
from fixedtime.errors import UserError
from fixedtime.measure import options

if TYPE_CHECKING:
    from fixedtime.measure.loop import Sample
    from fixedtime.timings import Timings

WARM_UP = 10

Outcomes = dict[str, collections.Counter[str]]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, samples=2000)
    parser.add_argument(
        "--until",
        choices=("first-byte", "last-byte", "handshake"),
        help="what ends a request's time (default first-byte)",
    )
    judge_options.add_options(parser)
    parser.add_argument("--record", metavar="JSON", help="also write the JSON to this file")
    parser.add_argument("--save", metavar="CSV", help="keep the samples, for analyze")


def run(args: argparse.Namespace) -> int:
    from fixedtime import report, timings
    from fixedtime.measure.command import Command
    from fixedtime.measure.request import Client, Request

    bound_ns = _check_options(args)
    variants = [options.for_class(args, value) for value in args.classes]
    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    notes = []
    if args.url:
        until = args.until or "first-byte"
        requests = [Request(variant, until) for variant in variants]
        with contextlib.closing(Client()) as client:
            takers = [functools.partial(client.sample, request) for request in requests]
            samples, outcomes = _collect(args, [*takers])
        if until != "handshake" and len(requests[0].bytes) != len(requests[1].bytes):
            notes.append("the requests differ in length, which alone can change their time")
        if client.replies_in_pieces and not args.until:
            notes.append("replies came in pieces; --until last-byte times the rest")
        # Of the request, only the URL: its headers and body may hold credentials.
        target: dict[str, Any] = {"url": args.url, "until": until}
    else:
        samples, outcomes = _collect(args, [Command(v, os.environ).sample for v in variants])
        target = {"command": args.command}

    if len({frozenset(seen) for seen in outcomes.values()}) > 1:
        notes.append("the classes get different answers, which no padding hides")
    if args.save:
        timings.write(args.save, samples)
    if not args.json:
        for name, seen in outcomes.items():
            counts = ", ".join(f"{outcome} ({count:,} times)" for outcome, count in seen.items())
            print(f"{report.printable(name)}: {counts}")
        print()
    source = {"started": started, "system": platform.platform(), "target": target}
    samples = dataclasses.replace(samples, notes=tuple(notes))
    return judge_options.present(
        args, samples, bound_ns, source | {"outcomes": outcomes}, args.record
    )


def _check_options(args: argparse.Namespace) -> float | None:
    options.check_options(args)
    if args.url and args.command:
        raise UserError("both a command and --url; start the service first, then give --url alone")
    if args.until and not args.url:
        raise UserError("--until describes a request; add --url")
    for option in ("record", "save"):
        if path := getattr(args, option):
            judge_options.check_writable(f"--{option}", path)
    return judge_options.check_options(args)


def _collect(
    args: argparse.Namespace, takers: list[Callable[[], "Sample"]]
) -> tuple["Timings", Outcomes]:
    import numpy as np

    from fixedtime.measure.loop import random_order, with_progress
    from fixedtime.timings import Timings

    for index in random_order(min(WARM_UP, args.samples)):
        takers[index]()
    names = options.class_names(args)
    outcomes: Outcomes = {name: collections.Counter() for name in names}
    order = random_order(args.samples)
    ns = np.empty(len(order))
    for place, index in enumerate(with_progress(order, "Measuring")):
        ns[place], outcome = takers[index]()
        outcomes[names[index]][outcome] += 1
    return Timings(names, order, ns), outcomes
