# SPDX-License-Identifier: MIT
"""The moments of a reply that a client can see, each of which is judged."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fixedtime.judge import ALPHA, Judgement, Verdict, judge_timings
from fixedtime.timings import Timings

FIRST, HEADER, BODY, LAST = "first byte", "header", "start of the body", "last byte"
CLOSE = "close"  # of the connection, by the server
END = "end"  # of a command or a handshake
INTERIM = "interim reply {}"
MAX_INTERIMS = 8
WORST_FIRST = (Verdict.LEAK, Verdict.INCONCLUSIVE, Verdict.NO_LEAK)

Moments = Mapping[str, int]  # nanoseconds since the request, by name


def at(moments: Moments, name: str) -> int:
    """A client that waits for an interim reply and gets none stops waiting at the header."""
    return moments[name] if name in moments else moments[HEADER]


class Table:
    """A column of times for each moment."""

    def __init__(self) -> None:
        self.columns: dict[str, array[float]] = {}

    def add(self, moments: Moments) -> None:
        for name in moments:
            if name not in self.columns:
                self.columns[name] = array("d", self.columns.get(HEADER, ()))
        for name, column in self.columns.items():
            column.append(at(moments, name))

    def timings(self, names: Sequence[str], order: NDArray[np.uint8]) -> dict[str, Timings]:
        """Moments that always fall together, as in a reply of one packet, count once."""
        distinct: dict[str, Timings] = {}
        for name, column in self.columns.items():
            ns = np.frombuffer(column)
            if not any(np.array_equal(ns, other.ns) for other in distinct.values()):
                distinct[name] = Timings(tuple(names), order, ns)
        return distinct


def judge_each(timings: Mapping[str, Timings], bound_ns: float | None) -> dict[str, Judgement]:
    """The worst first. The moments share α, so that more of them raise no more false alarms."""
    alpha = ALPHA / len(timings)
    judged = {name: judge_timings(each, bound_ns, alpha, 1) for name, each in timings.items()}

    def badness(name: str) -> tuple[int, float]:
        result = judged[name]
        shift = result.shift if result.verdict == Verdict.LEAK else None
        size = abs(shift.ns if shift else result.bound_ns or 0)
        # The close inherits the last byte's leak, and is named only for a larger one of its own.
        return WORST_FIRST.index(result.verdict), -size / (2 if shift and name == CLOSE else 1)

    return {name: judged[name] for name in sorted(judged, key=badness)}
