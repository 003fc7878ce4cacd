# SPDX-License-Identifier: MIT
"""Measures, finds, profiles and measures again, until a policy leaves no leak."""

import argparse
import contextlib
import itertools
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from fixedtime import policy as policies
from fixedtime.errors import UserError
from fixedtime.find.rank import Ranking
from fixedtime.find.runtimes import Unhookable
from fixedtime.find.search import search
from fixedtime.judge import MIN_SAMPLES, Verdict
from fixedtime.measure import options, record
from fixedtime.measure.observers import Bystander, Observer
from fixedtime.measure.run import Measurement, Run
from fixedtime.protect import candidates, counts, front, long_inputs, summary, throughput
from fixedtime.protect.candidates import Candidate
from fixedtime.protect.outcome import Attempt, Measured, Outcome
from fixedtime.system import machine
from fixedtime.units import format_time

# Without --bound, the count aims at the first share of the leak. --max-time may cut it short, but
# samples that cannot rule out the second share are inconclusive.
AIMED_SHARE, REQUIRED_SHARE = 0.1, 0.5
# With no leak to take a share of and too little time for 1,000 samples, this share of the time.
SLOW_SHARE = 0.1
ABSORB, RISEN = "stalls = absorb", "has risen to"  # as the library's warnings say it
# A policy is profiled anew up to so many times, while it has taken less than this.
MENDS, MENDING_SECONDS = 3, 240
MOST_MARGIN = 10_000
NOTHING_TO_PAD = (
    "The difference lies in no function that can be padded. "
    '"fixedtime find" shows where it lies, and --inside LIBRARY looks deeper'
)


class Steps:
    def __init__(
        self, args: argparse.Namespace, bound_ns: float | None, seconds: float | None
    ) -> None:
        self.args, self.seconds = args, seconds
        self.plain = self.measurement = _measurement(args, bound_ns)
        self.observers = [Observer.name, *[Bystander.name] * bool(self.measurement.get)]
        self.is_http = bool(self.plain.requests) and self.plain.requests[0].is_http
        self.upstream: tuple[str, int] | None = None
        self.given_ns = self.aim_ns = bound_ns
        self.started = time.monotonic()
        self.seconds_each = 0.0  # for one sample of each class, in the latest measurement
        self.plain_seconds_each = 0.0  # likewise, unprotected
        self.at_once = False  # both observers share each sample
        self.stop_status: int | None = None

    def take(self) -> Outcome:
        cpus = os.sched_getaffinity(0)
        is_free = options.has_server(self.args) or self.args.no_pin
        # Which CPU a new process gets, and how long that takes to wake, is most of the noise.
        with machine.on_cpus(cpus if is_free else {max(cpus)}):
            outcome = Outcome(self._before(), self.plain.bound_ns)
            try:
                with self._stoppable():
                    self._close(outcome)
            except (UserError, OSError) as error:
                # The program's own words may hold secrets, so they stay out of the report.
                self._say(f"  {error}")
                outcome.obstacle = "The search for a policy failed; the terminal shows why"
        outcome.stop_status = self.stop_status
        return outcome

    @contextlib.contextmanager
    def _stoppable(self) -> Iterator[None]:
        """A signal ends the block and all later steps, but what has been found is kept."""
        try:
            yield
        except KeyboardInterrupt:
            self.stop_status = 128 + signal.SIGINT
        except SystemExit as stop:
            self.stop_status = int(stop.code or 0)

    def _close(self, outcome: Outcome) -> None:
        before = outcome.before
        if not before.leaking or self.stop_status:
            return
        if change := before.leaking.observer.answers.change():
            outcome.obstacle = f"No policy can be checked on these inputs: {change}"
            return
        shift = before.leaking.judgement.shift
        # A leak in the shape alone has no size of which to take a share.
        if not self.given_ns and shift and shift.low_ns * shift.high_ns > 0:
            outcome.bound_ns = float(f"{REQUIRED_SHARE * before.leak_ns:.2g}")
            self.aim_ns = float(f"{AIMED_SHARE * before.leak_ns:.2g}")
            self.plain.bound_ns = outcome.bound_ns
        for candidate in self._candidates(outcome):
            attempt = self._attempt(candidate, before)
            outcome.attempts.append(attempt)
            self._say(f"  {summary.attempt_result(attempt)}")
            if self.stop_status or (attempt.after and not (attempt.fault or attempt.after.leaking)):
                break

    def _candidates(self, outcome: Outcome) -> Iterator[Candidate]:
        """Hooks, and then nginx in front. Notes in `outcome` what stands in their way."""
        try:
            if not self.args.front:
                found = candidates.hooks(self._find(outcome.before), options.has_server(self.args))
                for place, candidate in enumerate(itertools.islice(found, self.args.tries)):
                    yield candidate
                    if not place and _may_show_its_wait(outcome.attempts[-1]):
                        yield candidates.asleep(candidate)
                outcome.obstacle = None if outcome.attempts else NOTHING_TO_PAD
        except Unhookable as error:
            outcome.obstacle = str(error)
        except UserError as error:
            self._say(f"  {error}")
            outcome.obstacle = 'The program could not be traced; "fixedtime find" shows why'
        if not self.upstream:
            return
        try:
            front.installed()
        except UserError as error:
            outcome.obstacle = f"{outcome.obstacle or 'No hook closes the leak'}. But {error}"
            return
        if not self.args.front:
            self._say("No hook fits, so nginx goes in front")
        outcome.obstacle = None
        held = front.Front.before(self.plain.requests[0], self.upstream, self.plain.source.folder)
        found = candidates.fronts(held, Bystander.name in self.observers)
        yield from itertools.islice(found, self.args.tries)

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        print(f"[{minutes}:{seconds:02}] {text}", file=sys.stderr, flush=True)

    def _pace(self) -> None:
        self.seconds_each = self.measurement.pace()
        self.at_once = len(self.observers) > 1 and counts.are_slow(self.seconds_each)

    def _passes(self) -> int:
        return 1 if self.at_once else len(self.observers)

    def _observe(self, samples: int | Mapping[str, int], label: str) -> Run:
        if isinstance(samples, int):
            samples = dict.fromkeys(self.observers, samples)
        total = samples[Observer.name] if self.at_once else sum(samples.values())
        shares = " and ".join(f"{count:,} as the {name}" for name, count in samples.items())
        expected = total * self.seconds_each
        wait = f", in about {expected:,.0f} s" if expected >= 2 else ""
        self._say(f"  samples of each class: {shares}{' at once' * self.at_once}{wait}")
        # Neighbours share the machine's speed of the moment, on which unpadded work depends. A
        # server's samples are not paired, since one may leave something behind for the next.
        in_pairs = not options.has_server(self.args) and not self.measurement.policy
        start = time.monotonic()
        run = self.measurement.observe(samples, label, in_pairs, self.at_once)
        self.seconds_each = (time.monotonic() - start) / total
        return run

    def _with_cost(self, run: Run, tries_long: bool) -> Measured:
        """Both steps may raise a budget, so they follow the verdict's samples."""
        if not self.measurement.requests:
            return Measured(run, 1e9 / float(run.views[0].timings.ns.mean()))
        measured = Measured(run)
        with self._stoppable():
            per_second = throughput.of_server(self.measurement.source)
            tried = long_inputs.try_all(self.measurement) if tries_long else []
            measured = Measured(run, per_second, tried)
        return measured

    def _before(self) -> Measured:
        """Each look takes new samples, and is judged alone."""
        self._say("Measuring it unprotected")
        with self.plain.running(None):
            self._pace()
            run: Run | None = None
            for samples in counts.looks(self.args.samples):
                count = self._affordable(samples, run) if run and not self.args.samples else samples
                run = self._observe(count, "Before")
                if count != samples or _leaks(run) or run.views[0].doubt:
                    break
            assert run
            self.plain_seconds_each = self.seconds_each
            if self.is_http:
                self.upstream = front.upstream(self.plain.requests[0])
            before = self._with_cost(run, _leaks(run))
        self._say(f"  {summary.result(before)}")
        return before

    def _affordable(self, samples: int, latest: Run) -> int:
        """A look that does not fit its time becomes the last, and must be able to pass."""
        each = self._passes() * self.seconds_each
        if samples * each <= (self.seconds or counts.USUAL_SECONDS):
            return samples
        count = int((self.seconds or counts.LAST_LOOK_SECONDS) / each)
        count = min(max(count, counts.TRIAL), counts.LOOKS[-1])
        if count < MIN_SAMPLES and not self.plain.bound_ns:
            self.plain.bound_ns = float(f"{SLOW_SHARE * latest.views[0].slower_ns:.2g}")
        if not self.seconds and self.plain.bound_ns:
            left = min(
                counts.WHOLE_SECONDS - (time.monotonic() - self.started), counts.LONGEST_SECONDS
            )
            needed = max(counts.to_resolve(v.judgement, self.plain.bound_ns) for v in latest.views)
            count = max(count, int(min(needed, left / each)))
        return count

    def _find(self, before: Measured) -> Ranking:
        """A suggestion is no verdict, so a search that noise has spoilt may be repeated."""
        assert before.leaking
        self._say("Finding the function")
        affordable = (self.seconds or counts.USUAL_SECONDS) / self.plain_seconds_each
        for count in counts.traced(before.leaking.judgement, before.leak_ns, affordable):
            self._say(f"  samples of each class: {count:,}, traced")
            found = search(self.args, count)
            if self.is_http and any(name.startswith("php") for name in found.libraries):
                raise Unhookable("A hook in PHP would pad every page")
            ranking = found.ranking
            is_clear = ranking.suggestions and ranking.largest_ns > before.leak_ns / 2
            if is_clear or ranking.unresolved_ns < before.leak_ns / 2:
                break
        return ranking

    def _attempt(self, candidate: Candidate, before: Measured) -> Attempt:
        self._say(f"Trying {candidate.label}")
        try:
            with self._in_place(candidate) as policy:
                after = self._settle(policy)
                text, whole = policy.read_text("utf-8"), policies.canonical(policies.load(policy))
        except (UserError, OSError) as error:
            self._say(f"  {error}")
            return Attempt(candidate, fault="the program could not be measured under it")
        return Attempt(candidate, text, after, _fault(before.run, after.run), whole)

    @contextlib.contextmanager
    def _in_place(self, candidate: Candidate) -> Iterator[Path]:
        """Writes the candidate's files, and aims the measurement at it. Yields its policy."""
        with tempfile.TemporaryDirectory(prefix="fixedtime-") as name:
            folder = Path(name)
            folder.chmod(0o755)  # a worker that has changed its user still looks at the policy
            policy = folder / "policy.ini"
            policy.write_text(candidate.policy, "utf-8")
            policy.chmod(0o644)
            self.measurement = self.plain
            if nginx := candidate.front:
                configuration = folder / front.CONFIGURATION
                configuration.write_bytes(os.fsencode(nginx.configuration(policy, folder)))
                via = {"via": {nginx.request.origin: nginx.address}}
                args = argparse.Namespace(**vars(self.args) | via)
                command = nginx.command(configuration)
                self.measurement = _measurement(args, self.plain.bound_ns, command)
                self.measurement.delay_ns = self.plain.delay_ns
                self.measurement.unprotected = self.plain.unprotected
            yield policy

    def _settle(self, policy: Path) -> Measured:
        """Profiles and measures, until the library has no complaint that a new profile can mend."""
        margin, start = self.args.margin, time.monotonic()
        mends = 0
        while True:
            self._profile(policy, margin)
            with self.measurement.running(str(policy)):
                may_mend = mends < MENDS and time.monotonic() < start + MENDING_SECONDS
                run = self._check(may_mend)
                if not (may_mend and _needs_mending(run)):
                    return self._with_cost(run, not _leaks(run))
            if _has_blocked(run):
                self._say(f"  it blocks now and then, so it gets {ABSORB}")
                policies.update(policy, {n: {"stalls": "absorb"} for n in policies.load(policy)})
            else:
                margin = min(2 * margin + 100, MOST_MARGIN)
                self._say(f"  its budget had to rise, so it gets a margin of {margin:g}%")
            mends += 1

    def _profile(self, policy: Path, margin: float) -> None:
        self._say("  profiling")
        count = counts.profiled(self.plain_seconds_each)
        samples = dict.fromkeys(self.observers, count // 3) | {Observer.name: count}
        for line in self.measurement.profile(str(policy), samples, margin).splitlines():
            if "] budget " in line:
                self._say(f"  {line}")

    def _check(self, may_mend: bool) -> Run:
        """The trial ends a bad policy early, and shows the noise. Each look is judged alone."""
        self._pace()
        run = self._observe(counts.TRIAL, "Trial")
        if _leaks(run) or (may_mend and _needs_mending(run)):
            return run
        each, required_ns = self.seconds_each, self.measurement.bound_ns
        seconds = self.seconds or counts.seconds(run, required_ns, each, self.at_once)
        planned = counts.final(run, self.aim_ns, seconds / each, self.at_once)
        # With no time for many more samples, fresh ones would tell little that these do not.
        has_passed = run.worst.judgement.verdict == Verdict.NO_LEAK
        if not self.args.samples and max(planned.values()) <= counts.TRIAL * (1 + has_passed):
            return run
        aim = f"; aiming at a bound of {format_time(self.aim_ns)}" if self.aim_ns else ""
        self._say(f"  no leak in that trial{aim}")
        return self._observe(self.args.samples or planned, "After")


def _measurement(
    args: argparse.Namespace, bound_ns: float | None, proxy: list[str] | None = None
) -> Measurement:
    measurement = Measurement(args, bound_ns, proxy)
    if measurement.requests and not args.no_bystander and not measurement.get:
        first, second = measurement.requests
        measurement.get = first.get("/", "--bystander") if first.is_http else second
    return measurement


def _has_blocked(run: Run) -> bool:
    return run.protection.has_blocked or any(ABSORB in text for text in run.protection.warnings)


def _needs_mending(run: Run) -> bool:
    """Whether the library would warn of the policy, once it is deployed."""
    has_risen = run.protection.has_risen or any(RISEN in text for text in run.protection.warnings)
    return has_risen or _has_blocked(run)


def _may_show_its_wait(attempt: Attempt) -> bool:
    """Whether the work blocks, and only the bystander sees a leak."""
    views = attempt.after.run.views if attempt.after else []
    leaking = [view.observer.name for view in views if view.judgement.verdict == Verdict.LEAK]
    return leaking == [Bystander.name] and ABSORB in attempt.policy


def _leaks(run: Run) -> bool:
    return run.worst.judgement.verdict == Verdict.LEAK


def _fault(before: Run, after: Run) -> str | None:
    old, new = (
        [seen.most_common(1)[0][0] for seen in run.views[0].observer.answers.outcomes]
        for run in (before, after)
    )
    if old != new:
        return f"it changes the answers, from {' and '.join(old)} to {' and '.join(new)}"
    if after.protection.is_idle:
        return "its function was never called"
    if after.protection.unheld:
        return f"{after.protection.unheld:,} replies may have left before their pad"
    return next(record.shown_more(before, after), None)
