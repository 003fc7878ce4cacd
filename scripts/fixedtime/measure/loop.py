# SPDX-License-Identifier: MIT
"""Takes a fixed number of samples of two classes, in random order."""

import ctypes
import functools
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich import console, progress

from fixedtime.native import library_path

REFRESH_SECONDS = 0.25
# With no terminal, one line gives the time left, once this much has passed and more remains.
FORECAST_SECONDS = 10


class Sample(NamedTuple):
    ns: int  # until the last moment that was timed
    outcome: str  # such as "HTTP 401" or "exit status 0"
    size: int | None = None  # of the reply's body
    head: bytes = b""  # the start of that body
    moments: Mapping[str, int] | None = None  # by name, if there are more than the last
    signs: tuple[str, ...] = ()  # what a header says of the outcome, as by a redirect


@functools.cache
def sampler() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path("libfixedtime-sample.so")))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.ft_sample_exchange.argtypes = [ctypes.c_int, pointer, size, pointer, size, pointer]
    library.ft_sample_exchange.restype = ctypes.c_ssize_t
    library.ft_sample_send.argtypes = [ctypes.c_int, pointer, size, pointer]
    return library


def random_order(samples: int) -> NDArray[np.uint8]:
    """Not shuffled pairs, in which what one sample leaves behind would pass for the next's time."""
    return np.random.default_rng().permutation(np.arange(2 * samples) % 2).astype(np.uint8)


def paired_order(samples: int) -> NDArray[np.uint8]:
    """Shuffled pairs, which cancel the most noise when samples are few and slow."""
    first = np.random.default_rng().integers(0, 2, samples, dtype=np.uint8)
    return np.column_stack([first, 1 - first]).ravel().astype(np.uint8)


def with_progress(order: NDArray[np.integer[Any]], label: str) -> Iterator[int]:
    """Yields the classes. The bar is drawn between samples, as a thread would disturb them."""
    terminal = console.Console(stderr=True)
    if not terminal.is_terminal:
        yield from _with_forecast(order.tolist(), label)
        return
    left = progress.TextColumn("left")
    columns = *progress.Progress.get_default_columns(), left, progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=terminal, auto_refresh=False, transient=True) as bar:
        task, due = bar.add_task(label, total=len(order)), 0.0
        for done, index in enumerate(order.tolist()):
            if time.monotonic() >= due:
                bar.update(task, completed=done, refresh=True)
                due = time.monotonic() + REFRESH_SECONDS
            yield index


def _with_forecast(order: list[int], label: str) -> Iterator[int]:
    start, is_told = time.monotonic(), False
    for done, index in enumerate(order):
        if done and not is_told and (spent := time.monotonic() - start) > FORECAST_SECONDS:
            is_told, left = True, spent * (len(order) / done - 1)
            if left > FORECAST_SECONDS:
                print(f"{label}: about {left:,.0f} s left", file=sys.stderr, flush=True)
        yield index
