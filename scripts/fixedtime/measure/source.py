# SPDX-License-Identifier: MIT
"""Makes the next request or command of each class, and starts the server that they go to."""

import argparse
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from fixedtime.errors import UserError
from fixedtime.measure import options
from fixedtime.measure.client import Client
from fixedtime.measure.command import Command
from fixedtime.measure.loop import Sample
from fixedtime.measure.request import Request, parse_url
from fixedtime.measure.server import Server, serving

Taker = Callable[[], Sample]

# So many replies to each class's bare data are heard out, to learn where a reply ends.
HEARD_OUT = 2


class Source:
    def __init__(self, args: argparse.Namespace, until: str | None) -> None:
        self.args = args
        self.variants = [options.for_class(args, value) for value in args.classes]
        self._request = functools.lru_cache(2)(
            lambda value: Request(options.for_class(args, value), until)
        )
        self.requests: list[Request] = [self._request(v) for v in args.classes if args.url]
        if args.command and len({request.address for request in self.requests}) > 1:
            raise UserError("the classes name different hosts or ports, and CMD is one server")
        self.address = self.requests[0].origin if self.requests else None
        if args.listens:
            self.address = parse_url(args.listens, "--url")[1]

    @property
    def folder(self) -> str:
        """The URL up to its query, or up to the part of its path that holds the class."""
        place, found, _ = self.args.url.partition("?")[0].partition("{")
        is_path = found and place.count("/") > 2
        return str(place[: place.rindex("/") + 1] if is_path else "/" if found else place)

    def request(self, index: int) -> Request:
        request: Request = self._request(self.args.values.next(index))
        return request

    def senders(self, client: Client) -> list[Taker]:
        def sender(index: int) -> Taker:
            tries = itertools.count()
            return lambda: client.sample(self.request(index), next(tries) < HEARD_OUT)

        return [sender(0), sender(1)]

    def runners(self, environments: Sequence[Mapping[str, str]]) -> list[Taker]:
        """`environments` has one for each class."""

        @functools.lru_cache(2)
        def command(index: int, value: str) -> Command:
            return Command(options.for_class(self.args, value), environments[index])

        def run(index: int) -> Sample:
            return command(index, self.args.values.next(index)).sample()

        for index, value in enumerate(self.args.classes):
            command(index, value)  # refuses a missing program before any work
        return [functools.partial(run, index) for index in (0, 1)]

    @contextlib.contextmanager
    def serving(
        self, command: list[str], environment: Mapping[str, str], is_proxy: bool = False
    ) -> Iterator[Server]:
        address, seconds = self.address, options.start_seconds(self.args)
        if is_proxy:
            address = self.requests[0].address
        with serving(command, environment, address, seconds) as server:
            is_last = is_proxy or not self.args.via
            if is_last and self.requests and self.requests[0].is_http:
                with contextlib.closing(Client()) as client:
                    client.warm_up(self.requests[0].get(self.folder, "--url"), seconds)
            yield server
