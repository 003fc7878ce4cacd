# SPDX-License-Identifier: MIT
"""Notices a server that answers on a timer's tick, as Dovecot does after a failed login.

Each sample starts just after the last one's tick, and so ends on the same later
tick whatever its work. A client who chooses when to ask still sees that work.
"""

import time
from statistics import median

from fixedtime.units import format_time

# One sample in so many comes late, by this share of the usual time, if that is long enough.
EVERY, SHARE, LEAST_NS = 8, 0.05, 20e6
# Noise makes up for a pause a quarter of the time at most.
FEWEST, MOSTLY = 12, 2 / 3


class Ticks:
    """A sample that starts late and still ends on time was waiting for a tick."""

    def __init__(self) -> None:
        self.recent: list[int] = []
        self.usual_ns = self.pause_ns = 0.0
        self.made_up: list[bool] = []
        # A pad that follows a reply is such a tick too, but one that can be waited out. It is
        # no longer than the pad that held the reply, so a sample's time is enough.
        self.rests, self.rest_ns = False, 0.0

    def pause(self) -> None:
        """Before each sample. It does not depend on that sample's class."""
        if self.rests:
            time.sleep(self.rest_ns / 1e9)
        if len(self.recent) == EVERY - 1:
            self.usual_ns, start_ns = median(self.recent), time.monotonic_ns()
            if self.usual_ns >= LEAST_NS:
                time.sleep(SHARE * self.usual_ns / 1e9)
                self.pause_ns = time.monotonic_ns() - start_ns

    def add(self, ns: int) -> None:
        self.recent.append(ns)
        if self.pause_ns:
            self.made_up.append(abs(self.usual_ns - ns - self.pause_ns) < self.pause_ns / 2)
        # The rest stays the same for a whole round, or it would move the samples against a tick.
        if len(self.recent) == EVERY:
            self.recent, self.pause_ns, self.rest_ns = [], 0.0, self.usual_ns
        elif not self.rest_ns:
            self.rest_ns = ns

    def doubt(self) -> str | None:
        if len(self.made_up) < FEWEST or sum(self.made_up) < MOSTLY * len(self.made_up):
            return None
        return (
            f"the replies come on a timer's tick, after {format_time(self.usual_ns)}, which hides "
            "the work from tries in a row but not from a client who chooses its moment; turn the "
            "delay after a failure off on the test instance (in Dovecot, by nodelay)"
        )
