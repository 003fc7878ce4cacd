# SPDX-License-Identifier: MIT
"""One measurement: starts the server if there is one, lets each observer watch, and judges."""

import argparse
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fixedtime import launch
from fixedtime.errors import UserError
from fixedtime.judge import Judgement, Verdict, judge, judge_timings
from fixedtime.measure import options
from fixedtime.measure.answers import Answers
from fixedtime.measure.client import Client
from fixedtime.measure.command import Command, repeat_under
from fixedtime.measure.observers import Bystander, Observer, Pair
from fixedtime.measure.protection import Protection, Watch
from fixedtime.measure.request import Request
from fixedtime.measure.server import serving
from fixedtime.timings import Timings
from fixedtime.units import format_time, parse_time

# For the dry runs with which "run" and "profile" begin.
LAUNCH_SECONDS = 60
WORST_FIRST = (Verdict.LEAK, Verdict.INCONCLUSIVE, Verdict.NO_LEAK)


@dataclass(frozen=True, eq=False)
class View:
    observer: Observer
    timings: Timings
    judgement: Judgement


@dataclass(frozen=True)
class Run:
    views: list[View]
    protection: Protection
    notes: list[str]

    @property
    def worst(self) -> View:
        return min(self.views, key=lambda view: WORST_FIRST.index(view.judgement.verdict))


class Measurement:
    def __init__(self, args: argparse.Namespace, bound_ns: float | None) -> None:
        self.args, self.bound_ns = args, bound_ns
        self.variants = [options.for_class(args, value) for value in args.classes]
        self.until = args.until or "first-byte"
        self.requests = [Request(each, self.until) for each in self.variants if args.url]
        self.get = self.requests[0].get(args.bystander, "--bystander") if args.bystander else None
        self.delay_ns = parse_time(args.delay, "--delay") if args.delay else None
        self.policy: str | None = None
        self.commands: list[Command] = []
        if args.command and len({request.address for request in self.requests}) > 1:
            raise UserError("the classes name different hosts or ports, and CMD is one server")

    def run(self, policy: str | None, label: str) -> Run:
        with self.running(policy):
            return self.observe(dict.fromkeys(self._chosen(), self.args.samples), label)

    @contextlib.contextmanager
    def running(self, policy: str | None) -> Iterator[None]:
        """Has the server started, or the commands ready, for any number of `observe`."""
        self.policy = policy
        if not self.requests:
            self.commands = [
                Command(v, launch.environment(policy, v.command) if policy else os.environ)
                for v in self.variants
            ]
        with contextlib.ExitStack() as stack:
            if self.requests and self.args.command:
                prefix = [*own_command(), "run", "--policy", policy, "--"] if policy else []
                command, extra = [*prefix, *self.args.command], LAUNCH_SECONDS * bool(policy)
                stack.enter_context(serving(command, launch.inherited(), self.requests[0], extra))
            yield

    def observe(self, samples: Mapping[str, int], label: str, in_pairs: bool = False) -> Run:
        """`samples` names the observers, and says how many each takes of each class."""
        protection, notes = Protection(), []
        with contextlib.closing(Client()) as client:
            observers = self._ready(client, samples)
            watch = self.requests and Watch(self.requests[0].address, bool(self.args.command))
            timings = [each.collect(samples[each.name], label, in_pairs) for each in observers]
            if watch:
                protection, notes = watch.finish(), list(self._request_notes(client))
        for observer in observers:
            if isinstance(observer, Bystander):
                self.delay_ns = observer.delay_ns  # so that before and after compare
        if self.policy and not protection.policy:
            protection = replace(protection, policy=os.path.abspath(self.policy))
        return self._judged(observers, timings, protection, notes)

    def profile(self, policy: str, samples: Mapping[str, int] | None = None, *options: str) -> str:
        """Gives both classes to the program under "profile", and returns what that printed."""
        samples = samples or dict.fromkeys(self._chosen(), self.args.samples)
        margin = [] if self.args.margin is None else [f"--margin={self.args.margin}"]
        prefix = [*own_command(), "profile", "--policy", policy, *margin, *options, "--"]
        if not self.requests:
            output = repeat_under(prefix, self.variants, samples[Observer.name])
        else:
            command, request = [*prefix, *self.args.command], self.requests[0]
            with serving(command, launch.inherited(), request, LAUNCH_SECONDS) as server:
                with contextlib.closing(Client()) as client:
                    for observer in self._ready(client, samples):
                        observer.collect(samples[observer.name], "Profiling")
                status, output = server.finish()
                if status:
                    raise UserError(f"profile ended with status {status}")
        return output[max(output.rfind("\n[", 0, output.find("] budget ")), 0) :].strip()

    def _chosen(self) -> list[str]:
        others = [Bystander.name] * bool(self.get) + [Pair.name] * self.args.pair
        return others or [Observer.name]

    def _observer(self, name: str, client: Client) -> Observer:
        answers = Answers(options.class_names(self.args), self.args.expect)
        if name == Bystander.name:
            assert self.get
            return Bystander(client, self.requests, answers, self.get, self.delay_ns)
        if name == Pair.name:
            return Pair(client, self.requests, answers)
        if self.commands:
            return Observer([command.sample for command in self.commands], answers)
        return Observer([functools.partial(client.sample, r) for r in self.requests], answers)

    def _ready(self, client: Client, samples: Mapping[str, int]) -> list[Observer]:
        """The observers, warmed up."""
        observers = [self._observer(name, client) for name in samples]
        if self.requests:
            if self.args.command:
                client.await_upstream(self.requests[0])
            client.check_silence(self.requests[0], 0)
        for observer in observers:
            observer.warm_up(samples[observer.name])
        # What the warm-up timed may have been a greeting that is slow to come.
        if self.requests and observers[0].slower_ns > 1e8:
            client.check_silence(self.requests[0], int(observers[0].slower_ns))
        return observers

    def _request_notes(self, client: Client) -> Iterator[str]:
        first, second = self.requests
        if self.until != "handshake" and len(first.message) != len(second.message):
            yield "the requests differ in length, which alone can change their time"
        if client.replies_in_pieces and not self.args.until:
            yield "replies came in pieces; --until last-byte times the rest"

    def _judged(
        self,
        observers: list[Observer],
        timings: list[Timings],
        protection: Protection,
        notes: list[str],
    ) -> Run:
        views = []
        notes = [*notes, *observers[0].answers.notes()]
        for observer, samples in zip(observers, timings, strict=True):
            judgement, doubt = judge_timings(samples, self.bound_ns, processes=1), observer.doubt()
            if doubt and judgement.verdict == Verdict.LEAK:
                notes.append(doubt)
            elif doubt:
                judgement = replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=doubt)
            views.append(View(observer, samples, judgement))
            if isinstance(observer, Bystander) and observers[0].name != Observer.name:
                own = judge(samples.classes, np.array(observer.requester_ns))
                if own.verdict == Verdict.LEAK and own.shift:
                    notes.append(
                        f"the request's own time differs, by {format_time(abs(own.shift.ns))}; "
                        "the verdict is on the bystander alone"
                    )
        if protection.is_idle:
            notes.append("no protected function was called; check the policy's hooks")
        if protection.unheld:
            notes.append(f"{protection.unheld:,} replies may have left before their pad")
        return Run(views, protection, notes)


def own_command() -> list[str]:
    """The words that started this command: the interpreter, its options and the script."""
    return [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
