# SPDX-License-Identifier: MIT
"""How many samples each step takes. A count never depends on the samples that it counts."""

import math

from fixedtime.judge import MIN_SAMPLES, MIN_SAMPLES_WITH_BOUND, Judgement
from fixedtime.measure.observers import Observer
from fixedtime.measure.options import MAX_SAMPLES
from fixedtime.measure.run import Run

# Of each class. A large leak shows at the first look, and spares the others.
LOOKS = (100, 400, 1600)
TRIAL = MIN_SAMPLES_WITH_BOUND
# With slow samples, the profile shrinks to fit this time, down to the fewest.
PROFILE, PROFILE_SECONDS, FEWEST_PROFILED = 150, 20, 30
# For one measurement, without --max-time. The longer is spent only where a verdict needs it.
USUAL_SECONDS, LONGEST_SECONDS = 100, 420
# For the last look at a slow program in which no leak has shown. If its noise asks for more,
# it may go on until the whole run has taken the second time.
LAST_LOOK_SECONDS, WHOLE_SECONDS = 240, 540
LEAST_FOR_BYSTANDER = 300
LEAST_TRACED, MOST_TRACED = 60, 2000
# The judge needs about 6 standard errors to reject, and 7 for a bound. The rest allows for a
# standard error that was estimated from few samples, on a machine that may have been quieter.
STANDARD_ERRORS = 11


def looks(given: int | None) -> list[int]:
    last = given or LOOKS[-1]
    return [*(count for count in LOOKS if count < last), last]


def are_slow(seconds_each: float) -> bool:
    """Whether the requester's samples alone would use up a measurement's time."""
    return MIN_SAMPLES * seconds_each > USUAL_SECONDS


def profiled(seconds_each: float) -> int:
    return min(PROFILE, max(int(PROFILE_SECONDS / seconds_each), FEWEST_PROFILED))


def to_resolve(judgement: Judgement, ns: float) -> int:
    """The samples of each class with which noise like that of `judgement` would not hide `ns`."""
    error_ns = judgement.shift.standard_error_ns if judgement.shift else 0.0
    needed = judgement.classes[0].samples * (STANDARD_ERRORS * error_ns / ns) ** 2
    return math.ceil(min(needed, MAX_SAMPLES))


def traced(judgement: Judgement, leak_ns: float, affordable: float) -> list[int]:
    """For the search, and for a second one if noise has spoilt that."""
    needed = to_resolve(judgement, leak_ns) if leak_ns else MOST_TRACED
    first = min(max(needed, LEAST_TRACED), MOST_TRACED)
    return [max(int(min(count, affordable)), LEAST_TRACED) for count in (first, 3 * first)]


def _wanted(trial: Run, bound_ns: float | None, fewest: int | None = None) -> dict[str, int]:
    wanted = {}
    for view in trial.views:
        is_requester = view.observer.name == Observer.name
        least = MIN_SAMPLES if is_requester or not bound_ns else LEAST_FOR_BYSTANDER
        needed = to_resolve(view.judgement, bound_ns) if bound_ns else 0
        wanted[view.observer.name] = max(fewest or least, needed)
    return wanted


def seconds(trial: Run, required_ns: float | None, seconds_each: float, at_once: bool) -> float:
    """How long the measurement after `trial` may take by default."""
    # One more of each, so that rounding cannot cut a count below what a verdict takes.
    counts = _wanted(trial, required_ns, MIN_SAMPLES_WITH_BOUND if required_ns else None)
    needed = max(counts.values()) + 1 if at_once else sum(counts.values()) + len(counts)
    return min(max(needed * seconds_each, USUAL_SECONDS), LONGEST_SECONDS)


def final(trial: Run, bound_ns: float | None, affordable: float, at_once: bool) -> dict[str, int]:
    """By observer: enough to rule out the bound, but no more than `affordable` for all."""
    wanted = _wanted(trial, bound_ns)
    if at_once:
        count = int(min(max(wanted.values()), affordable))
        return dict.fromkeys(wanted, max(count, MIN_SAMPLES_WITH_BOUND))
    # The smaller wish is met first, so that a noisy observer does not starve the other.
    given = {}
    for place, name in enumerate(sorted(wanted, key=wanted.__getitem__)):
        given[name] = min(wanted[name], int(affordable / (len(wanted) - place)))
        affordable -= given[name]
    return {name: max(given[name], MIN_SAMPLES_WITH_BOUND) for name in wanted}
