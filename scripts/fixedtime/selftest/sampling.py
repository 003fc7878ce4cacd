# SPDX-License-Identifier: MIT
"""Takes a channel's samples, in fresh processes, through lib/tools/selftest."""

import ctypes
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fixedtime import native
from fixedtime.errors import UserError

LIBRARY = "libfixedtime-selftest.so"
WARM_UP = 10


@dataclass(frozen=True)
class Protection:
    level: int  # of enum fixed_time_level
    eager: bool = False
    swept: bool = False
    budget_ns: int = 0


@dataclass(frozen=True)
class Subject:
    channel: str
    cache_bytes: int
    cpu: int


@dataclass(frozen=True)
class Samples:
    classes: NDArray[np.uint8]
    call_ns: NDArray[np.float64]
    seen_ns: NDArray[np.float64]
    seconds_each: float


def _sample_here(subject: Subject, protection: Protection | None, count: int) -> Samples:
    os.sched_setaffinity(0, {subject.cpu})
    # The pilot runs are late on purpose, and the record counts the late calls of the others.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    native.core()  # first, so that the library below is bound to this package's copy
    library = ctypes.CDLL(str(native.library_path(LIBRARY)))
    choose = library.ft_selftest_choose
    choose.restype = ctypes.c_bool
    if not choose(subject.channel.encode(), ctypes.c_size_t(subject.cache_bytes)):
        raise UserError(f"cannot lay out its memory for a cache of {subject.cache_bytes} bytes")
    if protection and library.ft_selftest_protect(
        ctypes.c_uint64(protection.budget_ns), protection.level, protection.eager, protection.swept
    ):
        raise UserError(native.last_error())

    def draw(count: int) -> Samples:
        classes = np.random.default_rng().permutation(np.arange(count) % 2).astype(np.uint8)
        calls, seen = np.ones(count), np.ones(count)
        start = time.monotonic()
        if library.ft_selftest_sample(
            classes.ctypes, ctypes.c_size_t(count), calls.ctypes, seen.ctypes
        ):
            raise UserError(native.last_error())
        return Samples(classes, calls, seen, (time.monotonic() - start) / count)

    draw(WARM_UP)
    return draw(count)


def sample(subject: Subject, protection: Protection | None, count: int) -> Samples:
    """A new process has new pages, and so a new layout in the caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_sample_here, subject, protection, count).result()
