# SPDX-License-Identifier: MIT
"""One measurement: starts the server if there is one, lets each observer watch, and judges."""

import argparse
import collections
import contextlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fixedtime import launch
from fixedtime.errors import UserError
from fixedtime.judge import Judgement, Verdict, judge
from fixedtime.measure import options
from fixedtime.measure.answers import FRESH_NAMES, Answers
from fixedtime.measure.client import Client
from fixedtime.measure.command import repeat_under
from fixedtime.measure.course import FACTOR, LEAST_STEP_NS, Course
from fixedtime.measure.loop import paired_order
from fixedtime.measure.moments import WORST_FIRST, judge_each
from fixedtime.measure.observers import Bystander, Observer, Pair
from fixedtime.measure.protection import Protection, Watch, wakings
from fixedtime.measure.server import Server
from fixedtime.measure.source import Source, Taker
from fixedtime.timings import Timings
from fixedtime.units import format_time, parse_time

# A command is profiled on up to so many values of each list, which must fit in one script.
PROFILED_VALUES = 50
PACING_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class View:
    """What one observer saw. The timings and the judgement are those of its worst moment."""

    observer: Observer
    timings: Timings
    judgement: Judgement
    moments: dict[str, Judgement]  # the worst first
    doubt: str | None = None  # why finding no difference would say nothing

    @property
    def moment(self) -> str:
        return next(iter(self.moments))

    @property
    def slower_ns(self) -> float:
        """The slower class's median, at its latest moment."""
        return max(each.median_ns for seen in self.moments.values() for each in seen.classes)


@dataclass(frozen=True)
class Run:
    views: list[View]
    protection: Protection
    notes: list[str]

    @property
    def worst(self) -> View:
        return min(self.views, key=lambda view: WORST_FIRST.index(view.judgement.verdict))


class Measurement:
    def __init__(
        self, args: argparse.Namespace, bound_ns: float | None, proxy: list[str] | None = None
    ) -> None:
        """`proxy` is the command that protects the server, from the address in `args.via`."""
        self.args, self.bound_ns, self.proxy = args, bound_ns, proxy
        self.source = Source(args, args.until)
        self.requests = self.source.requests
        self.get = self.requests[0].get(args.bystander, "--bystander") if args.bystander else None
        self.delay_ns = parse_time(args.delay, "--delay") if args.delay else None
        self.starts_server = bool(proxy or (args.command and options.has_server(args)))
        self.policy: str | None = None
        self.server: Server | None = None
        self.stack = contextlib.ExitStack()  # stops that server
        self.starts_slowly = False  # for both classes, as a restart has shown
        self.unprotected: View | None = None  # the first observer's, in the latest such run
        self.runners: list[Taker] = []
        self.courses = collections.defaultdict[str, list[Course]](lambda: [Course(), Course()])

    def run(self, policy: str | None, label: str) -> Run:
        with self.running(policy):
            return self.observe(dict.fromkeys(self._chosen(), self.args.samples), label)

    @contextlib.contextmanager
    def running(self, policy: str | None) -> Iterator[None]:
        """Has the server started, or the commands ready, for any number of `observe`."""
        self.policy = policy
        prefix = [*own_command(), "run", "--policy", policy, "--"] if policy else []
        self.courses.clear()
        with self.stack:
            self.server = self.stack.enter_context(self._serving([] if self.proxy else prefix))
            if policy and not self.starts_server:
                environments = [launch.environment(policy, v.command) for v in self.source.variants]
                self.runners = self.source.runners(environments)
            yield

    def pace(self) -> float:
        """The seconds that one sample of each class takes. The replies join the courses."""
        seconds = []
        with contextlib.closing(Client()) as client:
            requester = self._observer(Observer.name, client)
            for _ in range(PACING_ROUNDS):
                start = time.monotonic()
                for index in paired_order(1).tolist():
                    requester.take(index)
                seconds.append(time.monotonic() - start)
        return min(seconds)

    def observe(
        self, samples: Mapping[str, int], label: str, in_pairs: bool = False, at_once: bool = False
    ) -> Run:
        """`samples` names the observers, and says how many each takes of each class.

        With `at_once`, the requester's samples are the requests that the bystander follows.
        """
        watch, woken = self.watch(), wakings() if self.args.client else None
        rests = watch is not None and watch.may_pad_after_reply(self.policy)
        with contextlib.closing(Client()) as client:
            observers = [self._observer(name, client) for name in samples]
            for observer in observers:
                observer.ticks.rests = rests
            if at_once:
                timings = _collect_at_once(observers, samples[Observer.name], label)
            else:
                timings = [each.collect(samples[each.name], label, in_pairs) for each in observers]
        protection = watch.finish() if watch else Protection()
        for observer in observers:
            if isinstance(observer, Bystander):
                self.delay_ns = observer.delay_ns  # so that before and after compare
        if self.server:
            protection = replace(
                protection, warnings=(*protection.warnings, *self.server.warnings())
            )
        if self.policy and not protection.policy:
            protection = replace(protection, policy=os.path.abspath(self.policy))
        # A client that cannot connect may end just as one that is refused a login does.
        is_unvisited = woken and (wakings() - woken).total() < sum(samples.values())
        views = [
            self._view(*each, protection, bool(is_unvisited))
            for each in zip(observers, timings, strict=True)
        ]
        if not self.policy:
            self.unprotected = views[0]
        return Run(views, protection, list(self._notes(views, protection)))

    def watch(self) -> Watch | None:
        if self.starts_server:
            return Watch(None)
        return Watch(self.source.address) if self.source.address else None

    def profile(
        self, policy: str, samples: Mapping[str, int] | None = None, margin: float | None = None
    ) -> str:
        """Gives both classes to the program under "profile", and returns what that printed."""
        samples = samples or dict.fromkeys(self._chosen(), self.args.samples)
        added = [] if margin is None else [f"--margin={margin}"]
        prefix = [*own_command(), "profile", "--policy", policy, *added, "--"]
        if not self.starts_server:
            values = self.args.values
            count = min(max(map(len, values.lists)), PROFILED_VALUES)
            variants = [options.for_class(self.args, values.next(i % 2)) for i in range(2 * count)]
            output = repeat_under(prefix, variants, -(-samples[Observer.name] // count))
        else:
            with self._serving(prefix) as server:
                assert server
                with contextlib.closing(Client()) as client:
                    for name, count in samples.items():
                        self._observer(name, client).collect(count, "Profiling")
                status, output = server.finish()
                if status:
                    raise UserError(f"profile ended with status {status}")
        return output[max(output.rfind("\n[", 0, output.find("] budget ")), 0) :].strip()

    @contextlib.contextmanager
    def _serving(self, prefix: list[str]) -> Iterator[Server | None]:
        """Starts the server, and then any proxy. The last of them runs under `prefix`."""
        if not self.requests:
            self.runners = self.source.runners([os.environ] * 2)
        with contextlib.ExitStack() as stack:
            server, environment = None, launch.inherited()
            if self.starts_server and self.args.command:
                command = [*([] if self.proxy else prefix), *self.args.command]
                server = stack.enter_context(self.source.serving(command, environment))
            if self.proxy:
                command = [*prefix, *self.proxy]
                server = stack.enter_context(self.source.serving(command, environment, True))
            if self.requests:
                Client().check_silence(self.requests[0], 0)
            yield server

    def _chosen(self) -> list[str]:
        others = [Bystander.name] * bool(self.get) + [Pair.name] * self.args.pair
        return others or [Observer.name]

    def _observer(self, name: str, client: Client) -> Observer:
        answers = Answers(options.class_names(self.args), self.args.expect, self.courses[name])
        if name == Bystander.name:
            assert self.get
            return Bystander(client, self.source, answers, self.get, self.delay_ns)
        if name == Pair.name:
            return Pair(client, self.source, answers)
        return Observer(self.runners or self.source.senders(client), answers)

    def _view(
        self,
        observer: Observer,
        timings: dict[str, Timings],
        protection: Protection,
        is_unvisited: bool,
    ) -> View:
        doubt = observer.doubt()
        if is_unvisited:
            doubt = "the server hardly woke, so --client seems not to reach it; check its address"
        moments = judge_each(timings, self.bound_ns)
        moment, judgement = next(iter(moments.items()))
        # A budget that rises or falls changes the times too, and for both classes alike.
        if not doubt and not self.policy and not protection.counters:
            doubt = observer.answers.change(of_time=True)
            if not doubt and judgement.verdict != Verdict.LEAK and options.has_server(self.args):
                doubt = self._early_lockout(observer.answers)
        view = View(observer, timings[moment], judgement, moments)
        if not doubt and self.policy and self.unprotected and options.has_server(self.args):
            doubt = _locked_since(self.unprotected, view)
        if doubt and judgement.verdict != Verdict.LEAK:
            judgement = replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=doubt)
        return replace(view, judgement=judgement, doubt=doubt)

    def _early_lockout(self, answers: Answers) -> str | None:
        """One or two slow tries may be a cold start. That meets whichever class comes first."""
        if self.starts_slowly or not (found := answers.slow_start()):
            return None
        index, first_ns, doubt = found
        if self.starts_server:
            self.stack.close()
            self.server = self.stack.enter_context(self._serving([]))
            with contextlib.closing(Client()) as client:
                other = (self.runners or self.source.senders(client))[1 - index]()
            self.starts_slowly = FACTOR * other.ns > first_ns
        return None if self.starts_slowly else doubt

    def _notes(self, views: list[View], protection: Protection) -> Iterator[str]:
        lengths = {len(request.message.data) for request in self.requests}
        if len(lengths) > 1 and self.args.until != "handshake":
            yield "the requests differ in length, which alone can change their time"
        if (uses := self.args.values.most_uses) > 1:
            yield f"a list ran out, so its values were each sent up to {uses:,} times"
        yield from views[0].observer.answers.notes()
        for view in views:
            if view.doubt and view.judgement.verdict == Verdict.LEAK:
                yield view.doubt
        if isinstance(bystander := views[0].observer, Bystander):
            own = judge(views[0].timings.classes, np.array(bystander.requester_ns))
            if own.verdict == Verdict.LEAK and own.shift:
                yield (
                    f"the request's own time differs, by {format_time(abs(own.shift.ns))}; "
                    "the verdict is on the bystander alone"
                )
        if protection.is_idle:
            yield "no protected function was called; check the policy's hooks"
        if protection.unheld:
            yield f"{protection.unheld:,} replies may have left before their pad"


def _locked_since(before: View, after: View) -> str | None:
    """A lockout may outlast the restart, and its replies are then steady from the first."""
    if before.judgement.verdict != Verdict.LEAK and before.doubt:
        return before.doubt
    is_requester = before.observer.name == after.observer.name == Observer.name
    if is_requester and before.slower_ns > max(2 * after.slower_ns, 2 * LEAST_STEP_NS):
        return (
            f"the slower class took {format_time(before.slower_ns)} unprotected, and only "
            f"{format_time(after.slower_ns)} now, so it seems no longer to do its work; if the "
            f"login locks accounts out, {FRESH_NAMES}"
        )
    return None


def _collect_at_once(
    observers: list[Observer], samples: int, label: str
) -> list[dict[str, Timings]]:
    requester, bystander = observers
    assert isinstance(bystander, Bystander)
    bystander.answers, bystander.ticks = requester.answers, requester.ticks
    seen = bystander.collect(samples, label, False)
    return [bystander.requester_timings(next(iter(seen.values()))), seen]


def own_command() -> list[str]:
    """The words that started this command: the interpreter, its options and the script."""
    return [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
