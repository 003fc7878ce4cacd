# SPDX-License-Identifier: MIT
"""What `protect` tried, and what came of it."""

from dataclasses import dataclass, field

from fixedtime.judge import Verdict
from fixedtime.measure.run import Run, View
from fixedtime.protect.candidates import Candidate
from fixedtime.protect.long_inputs import LongInput


@dataclass(frozen=True)
class Measured:
    run: Run
    per_second: float | None = None
    long_inputs: list[LongInput] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return self.run.worst.judgement.verdict

    @property
    def leaking(self) -> View | None:
        """The observer who sees the largest leak."""
        views = [view for view in self.run.views if view.judgement.verdict == Verdict.LEAK]
        return max(views, key=shift_ns) if views else None

    @property
    def leak_ns(self) -> float:
        return shift_ns(self.leaking) if self.leaking else 0.0

    @property
    def bound_ns(self) -> float:
        return max(view.judgement.bound_ns or 0.0 for view in self.run.views)


def shift_ns(view: View) -> float:
    return abs(view.judgement.shift.ns) if view.judgement.shift else 0.0


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    policy: str = ""  # with its budgets
    after: Measured | None = None
    fault: str | None = None  # why the policy must not be used, whatever the verdict
    canonical: str = ""  # the policy with its defaults


@dataclass
class Outcome:
    before: Measured
    bound_ns: float | None
    attempts: list[Attempt] = field(default_factory=list)
    obstacle: str | None = None  # why there was nothing to try
    stop_status: int | None = None  # the exit status, if a signal cut the run short
    configuration: str | None = None  # the file that was written for nginx in front
    is_check: bool = False  # "measure" took it, and looked for no policy

    @property
    def chosen(self) -> Attempt | None:
        """The attempt that leaves the smallest leak."""
        usable = [(each.after, each) for each in self.attempts if each.after and not each.fault]
        usable.sort(key=lambda pair: (pair[0].verdict == Verdict.LEAK, pair[0].leak_ns))
        return usable[0][1] if usable else None

    @property
    def after(self) -> Measured | None:
        return self.chosen.after if self.chosen else None

    @property
    def last(self) -> Measured:
        """The measurement that gives the verdict."""
        return self.after or self.before
