# SPDX-License-Identifier: MIT
"""How many requests a server answers in a second, when it is kept busy with both classes."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from fixedtime.errors import UserError
from fixedtime.measure.client import Client
from fixedtime.measure.request import Request

CLIENTS = 4
SECONDS = 1.5


def of_server(requests: Sequence[Request]) -> float | None:
    """None if the server does not bear so many clients, which is no reason to stop."""
    start = time.monotonic()

    def keep_asking(_: int) -> int:
        answered = 0
        while not answered or time.monotonic() < start + SECONDS:
            for request in requests:
                # A server may serve one connection at a time, so none is kept.
                with contextlib.closing(Client()) as client:
                    client.sample(request)
            answered += len(requests)
        return answered

    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            answered = sum(pool.map(keep_asking, range(CLIENTS)))
    except UserError:
        return None
    return answered / (time.monotonic() - start)
