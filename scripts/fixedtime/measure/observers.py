# SPDX-License-Identifier: MIT
"""Who watches the two classes: their sender, a bystander, or the sender of a pair."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fixedtime.measure.answers import Answers
from fixedtime.measure.client import Client
from fixedtime.measure.loop import Sample, paired_order, random_order, with_progress
from fixedtime.measure.request import Request
from fixedtime.report import printable
from fixedtime.timings import Timings
from fixedtime.units import format_time

WARM_UP = 10
# By default the bystander comes a tenth of the way through the slower class, or by this time.
LONGEST_DELAY_NS = 1e6


class Observer:
    """Times the command or the request itself."""

    name = "requester"
    sees = "its own time"

    def __init__(self, takers: Sequence[Callable[[], Sample]], answers: Answers) -> None:
        self.takers, self.answers = takers, answers
        self.slower_ns = 0.0

    def warm_up(self, samples: int) -> None:
        times: list[list[int]] = [[], []]
        for index in random_order(min(WARM_UP, samples)).tolist():
            sample = self.takers[index]()
            self.answers.check(index, sample)
            times[index].append(sample.ns)
        self.slower_ns = float(max(np.median(each) for each in times))

    def collect(self, samples: int, label: str, in_pairs: bool = False) -> Timings:
        order = paired_order(samples) if in_pairs else random_order(samples)
        ns = np.fromiter(map(self.take, with_progress(order, label)), float, len(order))
        return Timings(tuple(self.answers.names), order, ns)

    def take(self, index: int) -> int:
        sample = self.takers[index]()
        self.answers.add(index, sample)
        return sample.ns

    def doubt(self) -> str | None:
        return self.answers.doubt()

    def lines(self) -> Iterator[str]:
        return self.answers.lines()

    def as_record(self) -> dict[str, Any]:
        return {}


class _Concurrent(Observer):
    def __init__(self, client: Client, requests: Sequence[Request], answers: Answers) -> None:
        super().__init__([functools.partial(client.sample, r) for r in requests], answers)
        self.client, self.requests = client, requests


class Bystander(_Concurrent):
    name = "bystander"
    sees = "the time of its own GET, sent just after each class's request"

    def __init__(
        self,
        client: Client,
        requests: Sequence[Request],
        answers: Answers,
        get: Request,
        delay_ns: float | None,
    ) -> None:
        super().__init__(client, requests, answers)
        self.get, self.given_delay_ns = get, delay_ns
        if not get.is_http:
            self.sees = "the time of its own message, sent just after each class's"
        self.own_answers = Answers(["the bystander"])
        self.requester_ns: list[int] = []
        self.overlaps = [0, 0]

    @property
    def delay_ns(self) -> float:
        return self.given_delay_ns or min(self.slower_ns / 10, LONGEST_DELAY_NS)

    def take(self, index: int) -> int:
        # A sleep cannot be much shorter than the kernel's timer slack of 50 µs.
        delay_s = self.delay_ns / 1e9 if self.delay_ns > 50_000 else 0.0
        own, other = self.client.together(self.requests[index], self.get, delay_s)
        self.answers.add(index, own.sample)
        self.own_answers.add(0, other.sample)
        self.requester_ns.append(own.sample.ns)
        self.overlaps[index] += other.sent_ns < own.arrived_ns
        return other.sample.ns

    def doubt(self) -> str | None:
        # One who asks for a delay past the reply looks for work that follows it.
        missed = max(self.overlaps) < len(self.requester_ns) / 4
        if missed and self.slower_ns > max(2 * self.delay_ns, LONGEST_DELAY_NS):
            return (
                "most requests were answered before the bystander's could be sent; "
                "give the server and fixedtime a CPU each, with taskset"
            )
        return super().doubt()

    def lines(self) -> Iterator[str]:
        yield from super().lines()
        for line in self.own_answers.lines():
            yield f"{line}; sent {format_time(self.delay_ns)} after the request"

    def as_record(self) -> dict[str, Any]:
        return {
            "delay_ns": self.delay_ns,
            "outcomes": self.own_answers.outcomes[0],
            "overlaps": dict(zip(self.answers.names, self.overlaps, strict=True)),
        }


class Pair(_Concurrent):
    """A sample's class is that of the request sent first. Its sign is the order of the replies."""

    name = "pair"
    sees = "from the reply to the class sent first until the reply to the other"

    def __init__(self, client: Client, requests: Sequence[Request], answers: Answers) -> None:
        super().__init__(client, requests, answers)
        self.overtaken = [0, 0]

    def take(self, index: int) -> int:
        first, second = self.client.together(self.requests[index], self.requests[1 - index], None)
        self.answers.add(index, first.sample)
        self.answers.add(1 - index, second.sample)
        gap_ns = second.arrived_ns - first.arrived_ns
        self.overtaken[index] += gap_ns < 0
        return gap_ns

    def lines(self) -> Iterator[str]:
        yield from super().lines()
        for name, count in zip(self.answers.names, self.overtaken, strict=True):
            yield f"{printable(name)} sent first: answered last {count:,} times"

    def as_record(self) -> dict[str, Any]:
        return {"overtaken": dict(zip(self.answers.names, self.overtaken, strict=True))}
