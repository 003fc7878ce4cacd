# SPDX-License-Identifier: MIT
"""Who watches the two classes: their sender, a bystander, or the sender of a pair."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedtime.measure import moments
from fixedtime.measure.answers import Answers
from fixedtime.measure.client import Client
from fixedtime.measure.loop import Sample, paired_order, random_order, with_progress
from fixedtime.measure.moments import Moments
from fixedtime.measure.request import Request
from fixedtime.measure.source import Source, Taker
from fixedtime.measure.ticks import Ticks
from fixedtime.report import printable
from fixedtime.timings import Timings
from fixedtime.units import format_time

PILOT = 10  # samples of each class, from which the bystander's delay is chosen
# By default the bystander comes a tenth of the way through the slower class, or by this time.
LONGEST_DELAY_NS = 1e6


class Observer:
    """Times the command or the request itself."""

    name = "requester"
    sees = "its own time"

    def __init__(self, takers: Sequence[Taker], answers: Answers) -> None:
        self.takers, self.answers, self.ticks = takers, answers, Ticks()

    def collect(self, samples: int, label: str, in_pairs: bool = False) -> dict[str, Timings]:
        """By moment. No sample is thrown away to warm up: the first may be the only true ones."""
        order, table = paired_order(samples) if in_pairs else random_order(samples), moments.Table()
        for index in with_progress(order, label):
            self.ticks.pause()
            table.add(self.take(index))
        return table.timings(self.answers.names, order)

    def take(self, index: int) -> Moments:
        sample = self.takers[index]()
        self.answers.add(index, sample)
        self.ticks.add(sample.ns)
        return _moments(sample)

    def doubt(self) -> str | None:
        return self.answers.doubt() or self.ticks.doubt()

    def lines(self) -> Iterator[str]:
        return self.answers.lines()

    def as_record(self) -> dict[str, Any]:
        return {}


def _moments(sample: Sample) -> Moments:
    return sample.moments or {moments.END: sample.ns}


class _Concurrent(Observer):
    def __init__(self, client: Client, source: Source, answers: Answers) -> None:
        super().__init__(source.senders(client), answers)
        self.client, self.source = client, source


class Bystander(_Concurrent):
    name = "bystander"
    sees = "the time of its own GET, sent just after each class's request"

    def __init__(
        self, client: Client, source: Source, answers: Answers, get: Request, delay_ns: float | None
    ) -> None:
        super().__init__(client, source, answers)
        self.get, self.delay_ns = get, delay_ns or 0.0
        if not get.is_http:
            self.sees = "the time of its own message, sent just after each class's"
        self.own_answers = Answers(["the bystander"])
        self.requester_ns: list[int] = []
        self.requester = moments.Table()
        self.overlaps, self.slower_ns = [0, 0], 0.0

    def collect(self, samples: int, label: str, in_pairs: bool = False) -> dict[str, Timings]:
        if not self.delay_ns:
            order = random_order(min(PILOT, samples))
            slower_ns = _slower_ns(order, list(map(self._alone, order.tolist())))
            self.delay_ns = min(slower_ns / 10, LONGEST_DELAY_NS)
        timings = super().collect(samples, label, in_pairs)
        self.slower_ns = _slower_ns(next(iter(timings.values())).classes, self.requester_ns)
        return timings

    def requester_timings(self, own: Timings) -> dict[str, Timings]:
        """What the sender of each class's request saw meanwhile."""
        return self.requester.timings(own.names, own.classes)

    def _alone(self, index: int) -> int:
        self.answers.check(index, sample := self.takers[index]())
        self.client.close()
        return sample.ns

    def take(self, index: int) -> Moments:
        # A sleep cannot be much shorter than the kernel's timer slack of 50 µs.
        delay_s = self.delay_ns / 1e9 if self.delay_ns > 50_000 else 0.0
        own, other = self.client.together(self.source.request(index), self.get, delay_s)
        self.answers.add(index, own.sample)
        self.own_answers.add(0, other.sample)
        self.requester_ns.append(own.sample.ns)
        self.requester.add(_moments(own.sample))
        self.ticks.add(own.sample.ns)
        self.overlaps[index] += other.sent_ns < own.arrived_ns
        return _moments(other.sample)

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


def _slower_ns(order: NDArray[np.uint8], ns: Sequence[int]) -> float:
    return float(max(np.median(np.array(ns)[order == index]) for index in (0, 1)))


class Pair(_Concurrent):
    """A sample's class is that of the request sent first. Its sign is the order of the replies."""

    name = "pair"
    sees = "from the reply to the class sent first until the reply to the other"

    def __init__(self, client: Client, source: Source, answers: Answers) -> None:
        super().__init__(client, source, answers)
        self.overtaken = [0, 0]

    def take(self, index: int) -> Moments:
        requests = self.source.request(index), self.source.request(1 - index)
        first, second = self.client.together(*requests, None)
        self.answers.add(index, first.sample)
        self.answers.add(1 - index, second.sample)
        self.ticks.add(max(first.sample.ns, second.sample.ns))
        self.overtaken[index] += second.arrived_ns < first.arrived_ns
        one, other = _moments(first.sample), _moments(second.sample)
        lead_ns = second.sent_ns - first.sent_ns
        return {
            name: lead_ns + moments.at(other, name) - moments.at(one, name)
            for name in {**one, **other}
        }

    def lines(self) -> Iterator[str]:
        yield from super().lines()
        for name, count in zip(self.answers.names, self.overtaken, strict=True):
            yield f"{printable(name)} sent first: answered last {count:,} times"

    def as_record(self) -> dict[str, Any]:
        return {"overtaken": dict(zip(self.answers.names, self.overtaken, strict=True))}
