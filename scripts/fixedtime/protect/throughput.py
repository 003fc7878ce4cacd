# SPDX-License-Identifier: MIT
"""How many requests a server answers in a second, when it is kept busy with both classes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from fixedtime.errors import UserError
from fixedtime.measure.client import Client
from fixedtime.measure.source import Source

CLIENTS = 4
SECONDS = 1.5


def of_server(source: Source) -> float | None:
    """None if the server does not bear so many clients, which is no reason to stop."""
    start = time.monotonic()

    def keep_asking(_: int) -> int:
        answered = 0
        while not answered or time.monotonic() < start + SECONDS:
            for index in (0, 1):
                # A server may serve one connection at a time, so none is kept.
                with contextlib.closing(Client()) as client:
                    client.sample(source.request(index))
            answered += 2
        return answered

    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            answered = sum(pool.map(keep_asking, range(CLIENTS)))
    except UserError:
        return None
    return answered / (time.monotonic() - start)
