# SPDX-License-Identifier: MIT
"""Measures, finds, profiles and measures again, until a policy leaves no leak."""

import argparse
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.find.rank import Ranking
from fixedtime.find.runtimes import Unhookable
from fixedtime.find.search import search
from fixedtime.judge import Verdict
from fixedtime.measure import record
from fixedtime.measure.observers import Bystander, Observer
from fixedtime.measure.run import Measurement, Run
from fixedtime.protect import counts, summary, throughput
from fixedtime.protect.candidates import Candidate, candidates
from fixedtime.protect.outcome import Attempt, Measured, Outcome
from fixedtime.system import machine
from fixedtime.units import format_time

# Without --bound, the count aims at the first share of the leak. --max-time may cut it short, but
# samples that cannot rule out the second share are inconclusive.
AIMED_SHARE, REQUIRED_SHARE = 0.1, 0.5


class Steps:
    def __init__(
        self, args: argparse.Namespace, bound_ns: float | None, seconds: float | None
    ) -> None:
        self.args, self.seconds = args, seconds
        self.measurement = Measurement(args, bound_ns)
        requests = self.measurement.requests
        if requests and not args.no_bystander and not self.measurement.get:
            first, second = requests
            self.measurement.get = first.get("/", "--bystander") if first.is_http else second
        self.observers = [Observer.name, *[Bystander.name] * bool(self.measurement.get)]
        self.aim_ns = bound_ns
        self.started = time.monotonic()
        self.seconds_each = 0.0  # for one sample of each class, in the latest measurement

    def take(self) -> Outcome:
        cpus = os.sched_getaffinity(0)
        # Which CPU a new process gets, and how long that takes to wake, is most of the noise.
        with machine.on_cpus(cpus if self.args.url or self.args.no_pin else {max(cpus)}):
            return self._take()

    def _take(self) -> Outcome:
        before = self._before()
        outcome = Outcome(before, self.measurement.bound_ns)
        if not before.leaking:
            return outcome
        shift = before.leaking.judgement.shift
        # A leak in the shape alone has no size of which to take a share.
        if not outcome.bound_ns and shift and shift.low_ns * shift.high_ns > 0:
            outcome.bound_ns = float(f"{REQUIRED_SHARE * before.leak_ns:.2g}")
            self.aim_ns = float(f"{AIMED_SHARE * before.leak_ns:.2g}")
            self.measurement.bound_ns = outcome.bound_ns
        try:
            ranking = self._find(counts.traced(before.leaking.judgement, before.leak_ns), before)
        except Unhookable as error:
            outcome.obstacle = str(error)
            return outcome
        if not ranking.suggestions:
            outcome.obstacle = (
                "The difference lies in no function that can be padded. "
                '"fixedtime find" shows where it lies, and --inside LIBRARY looks deeper'
            )
        choices = candidates(ranking, is_server=bool(self.args.url))
        for candidate in itertools.islice(choices, self.args.tries):
            attempt = self._attempt(candidate, before)
            outcome.attempts.append(attempt)
            self._say(f"  {summary.attempt_result(attempt)}")
            if attempt.after and not attempt.fault and not attempt.after.leaking:
                break
        return outcome

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        print(f"[{minutes}:{seconds:02}] {text}", file=sys.stderr, flush=True)

    def _observe(self, samples: int | Mapping[str, int], label: str) -> Run:
        if isinstance(samples, int):
            samples = dict.fromkeys(self.observers, samples)
        total, start = sum(samples.values()), time.monotonic()
        shares = " and ".join(f"{count:,} as the {name}" for name, count in samples.items())
        expected = total * self.seconds_each
        wait = f", in about {expected:,.0f} s" if expected >= 2 else ""
        self._say(f"  samples of each class: {shares}{wait}")
        # Neighbours share the machine's speed of the moment, on which unpadded work depends. A
        # server's samples are not paired, since one may leave something behind for the next.
        in_pairs = not self.measurement.requests and not self.measurement.policy
        run = self.measurement.observe(samples, label, in_pairs)
        self.seconds_each = (time.monotonic() - start) / total
        return run

    def _with_cost(self, run: Run) -> Measured:
        if self.measurement.requests:
            return Measured(run, throughput.of_server(self.measurement.requests))
        return Measured(run, 1e9 / float(run.views[0].timings.ns.mean()))

    def _before(self) -> Measured:
        """Each look takes new samples, and is judged alone."""
        self._say("Measuring it unprotected")
        seconds = self.seconds or counts.USUAL_SECONDS
        with self.measurement.running(None):
            for samples in counts.looks(self.args.samples):
                affordable = int(seconds / len(self.observers) / (self.seconds_each or 1e-9))
                is_cut = not self.args.samples and counts.LOOKS[0] < samples > affordable
                run = self._observe(max(affordable, counts.TRIAL) if is_cut else samples, "Before")
                if is_cut or _leaks(run) or run.views[0].observer.doubt():
                    break
            before = self._with_cost(run)
        self._say(f"  {summary.result(before)}")
        return before

    def _find(self, samples: int, before: Measured) -> Ranking:
        """A suggestion is no verdict, so a search that noise has spoilt may be repeated."""
        self._say("Finding the function")
        for count in (samples, 3 * samples):
            self._say(f"  samples of each class: {count:,}, traced")
            ranking = search(self.args, count).ranking
            is_clear = ranking.suggestions and ranking.largest_ns > before.leak_ns / 2
            if is_clear or ranking.unresolved_ns < before.leak_ns / 2:
                break
        return ranking

    def _attempt(self, candidate: Candidate, before: Measured) -> Attempt:
        self._say(f"Trying {candidate.label}")
        with tempfile.TemporaryDirectory(prefix="fixedtime-") as folder:
            # A worker that has changed its user still looks at the policy.
            Path(folder).chmod(0o755)
            policy = Path(folder, "policy.ini")
            policy.write_text(candidate.policy, "utf-8")
            policy.chmod(0o644)
            try:
                after = self._profile_and_measure(str(policy))
            except UserError as error:
                # The program's own words may hold secrets, so they stay out of the report.
                self._say(f"  {error}")
                return Attempt(candidate, fault="the program could not be measured under it")
            return Attempt(
                candidate, policy.read_text("utf-8"), after, _fault(before.run, after.run)
            )

    def _profile_and_measure(self, policy: str) -> Measured:
        beside = dict.fromkeys(self.observers, counts.PROFILE_BESIDE_BYSTANDER)
        self._say("  profiling")
        rate = [f"--rate={counts.SERVER_RATE}"] if self.measurement.requests else []
        said = self.measurement.profile(policy, beside | {Observer.name: counts.PROFILE}, *rate)
        for line in said.splitlines():
            if "] budget " in line:
                self._say(f"  {line}")
        self.seconds_each = 0.0
        with self.measurement.running(policy):
            # The trial ends a bad candidate early, and shows the noise. The verdict of a good
            # one rests on the samples that follow alone.
            run = self._observe(counts.TRIAL, "Trial")
            if not _leaks(run):
                required_ns = self.measurement.bound_ns
                seconds = self.seconds or counts.seconds(run, required_ns, self.seconds_each)
                planned = counts.final(run, self.aim_ns, seconds / self.seconds_each)
                aim = f"; aiming at a bound of {format_time(self.aim_ns)}" if self.aim_ns else ""
                self._say(f"  no leak in that trial{aim}")
                run = self._observe(self.args.samples or planned, "After")
            return self._with_cost(run)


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
