# SPDX-License-Identifier: MIT
"""Starts the program with its functions timed, sends it both classes, and ranks the functions."""

import argparse
import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from fixedtime.errors import UserError
from fixedtime.find import rank, runtimes
from fixedtime.find.trace import Trace
from fixedtime.measure import options
from fixedtime.measure.answers import Answers
from fixedtime.measure.client import Client
from fixedtime.measure.command import CommandDied, find_program
from fixedtime.measure.loop import Sample, paired_order
from fixedtime.measure.masking import PLACEHOLDER
from fixedtime.measure.source import Source


@dataclass(frozen=True)
class Search:
    ranking: rank.Ranking
    answers: Answers
    traced: int
    too_brief: int
    libraries: set[str]


def search(args: argparse.Namespace, samples: int) -> Search:
    order, names = paired_order(samples), options.class_names(args)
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

    ranking = rank.rank(functions, order, names, options.has_server(args))
    return Search(ranking, answers, len(functions), trace.too_brief, trace.libraries())


def _start(
    args: argparse.Namespace, stack: contextlib.ExitStack
) -> tuple[Trace, Callable[[int], Sample]]:
    """The table, and a function that takes one sample of a class."""
    source = Source(args, None)
    trace = Trace(args.command, options.has_server(args), args.inside, args.skip)
    stack.enter_context(trace.file)
    if trace.is_server:
        stack.enter_context(source.serving(args.command, trace.environment()))
        if args.client:
            takers = source.runners([os.environ] * 2)
        else:
            client = stack.enter_context(contextlib.closing(Client()))
            client.check_silence(source.requests[0], 0)
            takers = source.senders(client)
        return trace, lambda index: takers[index]()

    runners = source.runners([trace.environment()] * 2)

    def take(index: int) -> Sample:
        try:
            return runners[index]()
        except CommandDied as error:
            raise UserError(
                f"{error}. If it does, it cannot be traced as it is (coroutines cannot); "
                f"--skip some of: {' '.join(sorted(trace.libraries()))}"
            ) from None

    return trace, take


def _check_coverage(args: argparse.Namespace, trace: Trace) -> None:
    libraries = trace.libraries()
    if trace.is_empty():
        raise runtimes.Unhookable(
            f"{args.command[0]}: nothing was traced; a static or setuid program ignores "
            "LD_PRELOAD, and cannot be hooked either"
        )
    for name in set(args.inside) - libraries:
        raise UserError(f"--inside {name}: not loaded; choose from {' '.join(sorted(libraries))}")
