# SPDX-License-Identifier: MIT
"""Notices that a class's replies, or their times, changed in mid-run.

A login that locks an account out often keeps its status, and from then on
does none of the work. The later samples then say nothing of the first tries.
"""

import re
from collections import defaultdict
from statistics import median

from fixedtime.measure.loop import Sample
from fixedtime.units import format_time

# Every reply is kept up to this one. After it, the gaps grow with the run.
DENSE = 64
KEPT_BYTES = 1 << 16
# A word of prose or a code in JSON, but no part of a token, which differs in each reply.
WORD = re.compile(
    r"""(?<![^\s>"'])[^\W\d]{2,30}+(?=[.,:!]?(?:[\s<"']|$))|(?<=":) ?\d{1,5}+(?=\s*[,}])"""
)
# A new state must last for this many kept replies, and hold in this share of them.
LASTING, STEADY = 10, 0.8
# A step in time is this sudden and this large. Neither a JIT's warming nor noise is both.
WINDOW, FEWEST_BEFORE = 20, 3
FACTOR, LEAST_STEP_NS = 3, 1e6
# A step after fewer tries must stand clear of nearly all later times. After one, it must be large.
NEARLY_ALL, LEAST_START_NS = 0.98, 20e6


class Course:
    """The replies to one class, from its very first."""

    def __init__(self) -> None:
        self.count = self.due = 0
        self.numbers: list[int] = []
        self.kept: list[Sample] = []

    def add(self, sample: Sample) -> None:
        self.count += 1
        if self.count > self.due:
            self.due = self.count + self.count // DENSE * 2
            self.numbers.append(self.count)
            self.kept.append(sample._replace(head=sample.head[:KEPT_BYTES]))

    def change_of_reply(self) -> str | None:
        """Something that replies came to say for good, or ceased to say."""
        places, total = defaultdict(list), len(self.kept)
        for place, sample in enumerate(self.kept):
            for trait in _traits(sample):
                places[trait].append(place)
        changes = []
        for seen in places.values():
            first, after = seen[0], seen[-1] + 1
            share = len(seen) / (total - first)
            is_new = first and share >= STEADY and (1 - share) ** first < 1e-6
            if is_new and total - first >= LASTING:
                changes.append(first)
            # What only the first reply says is a greeting, or was random.
            elif len(seen) == after > 1 and total - after >= LASTING:
                changes.append(after)
        return f"its replies changed at try {self.numbers[min(changes)]:,}" if changes else None

    def change_of_time(self) -> str | None:
        ns = [sample.ns for sample in self.kept]
        for place in range(FEWEST_BEFORE, len(ns) - LASTING + 1):
            before, after = ns[max(place - WINDOW, 0) : place], ns[place : place + WINDOW]
            was, now = median(ns[:place]), median(ns[place:])
            fast, slow = (after, before) if was > now else (before, after)
            edge = ns[place - 1 : place + 1]
            lows = sorted(fast)[len(fast) * 4 // 5], min(was, now), min(edge)
            highs = min(slow), max(was, now)
            if min(highs) > max(FACTOR * max(lows), max(lows) + LEAST_STEP_NS):
                times = f"from {format_time(was)} to {format_time(now)}"
                return f"its time changed {times} at try {self.numbers[place]:,}"
        return None

    def slow_start_ns(self, other: "Course") -> float:
        """The time of the first try, if it stands out from the later ones and the other's first."""
        later = sorted(sample.ns for sample in self.kept[FEWEST_BEFORE:])
        if len(later) < WINDOW:
            return 0.0
        usual = max(later[int(NEARLY_ALL * len(later))], other.kept[0].ns)
        first, second = (sample.ns for sample in self.kept[:2])
        step_ns = LEAST_STEP_NS if second > max(FACTOR * usual, first / 2) else LEAST_START_NS
        return first if first > max(FACTOR * usual, usual + step_ns) else 0.0


def _traits(sample: Sample) -> set[str]:
    words = WORD.findall(sample.head.decode(errors="replace"))
    plain = (word for word in words if word[1:] == word[1:].lower() or "_" in word)
    return {sample.outcome, *sample.signs, *plain}
