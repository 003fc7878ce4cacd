# SPDX-License-Identifier: MIT
"""Takes a channel's samples, in fresh processes, through lib/tools/selftest."""

import ctypes
import enum
import mmap
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fixedtime import native
from fixedtime.errors import UserError

LIBRARY = "libfixedtime-selftest.so"
WARM_UP = 10

# A process's loop, given the pipes on which it awaits and passes its turn. Zero is success.
Place = Callable[[int, int], int]


class Observer(enum.Enum):
    THREAD = enum.auto()  # the one that does the work
    PROCESS = enum.auto()  # another one, on the same CPU
    PROCESS_AFTER_IBPB = enum.auto()


@dataclass(frozen=True)
class Protection:
    level: int  # of enum fixed_time_level
    eager: bool = False
    budget_ns: int = 0


@dataclass(frozen=True)
class Subject:
    channel: str
    cache_bytes: int
    cpu: int


@dataclass(frozen=True)
class Arm:
    protection: Protection | None
    observer: Observer = Observer.THREAD


@dataclass(frozen=True)
class Samples:
    classes: NDArray[np.uint8]
    work_ns: NDArray[np.float64]
    call_ns: NDArray[np.float64]
    seen_ns: NDArray[np.float64]

    @property
    def seconds_each(self) -> float:
        """By medians, since a short run is mostly page faults. Priming takes about two probes."""
        probes_ns = 0 if np.array_equal(self.seen_ns, self.call_ns) else 3 * np.median(self.seen_ns)
        return float(np.median(self.call_ns) + probes_ns) / 1e9


def _take_turns(places: Sequence[Place]) -> int:
    """Runs the first place here, and each other in a child. Returns the first one's result."""
    # A batch process does not preempt the one that wakes it, so each turn is one switch.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    pipes = [os.pipe() for _ in places]

    def take(index: int) -> int:
        ends = pipes[index - 1][0], pipes[index][1]
        for other in {end for pipe in pipes for end in pipe} - set(ends):
            os.close(other)
        result = places[index](*ends)
        for end in ends:
            os.close(end)
        return result

    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=lambda i=i: os._exit(-take(i))) for i in range(1, len(places))]
    for child in children:
        child.start()
    result = take(0)
    for child in children:
        child.join()
    if not result and any(child.exitcode for child in children):
        raise UserError("the observer's process ended early")
    return result


def _sample_here(subject: Subject, arm: Arm, count: int) -> Samples:
    os.sched_setaffinity(0, {subject.cpu})
    # The record counts the late calls, so the library need not warn of them.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    native.core()  # first, so that the library below is bound to this package's copy
    library = ctypes.CDLL(str(native.library_path(LIBRARY)))
    choose, ticks = library.ft_selftest_choose, library.ft_selftest_ticks
    choose.restype, ticks.restype = ctypes.c_bool, ctypes.c_uint64
    if not choose(subject.channel.encode(), ctypes.c_size_t(subject.cache_bytes)):
        raise UserError(f"cannot lay out its memory for a cache of {subject.cache_bytes} bytes")
    if arm.protection and library.ft_selftest_protect(
        ctypes.c_uint64(arm.protection.budget_ns), arm.protection.level, arm.protection.eager
    ):
        raise UserError(native.last_error())

    drawn = np.random.default_rng().permutation(np.arange(count) % 2)
    classes = np.concatenate([np.arange(WARM_UP) % 2, drawn]).astype(np.uint8)
    # Shared with the children. The columns are those of struct row.
    rows = np.frombuffer(mmap.mmap(-1, len(classes) * 3 * 8), np.uint64).reshape(-1, 3)
    rows.fill(0)
    table = rows.ctypes, ctypes.c_size_t(len(rows))
    first_tick, start = ticks(), time.monotonic()
    if arm.observer == Observer.THREAD:
        error = library.ft_selftest_sample(classes.ctypes, *table)
    else:
        work = partial(library.ft_selftest_work, classes.ctypes, *table)
        barriers = [library.ft_selftest_barrier] * (arm.observer == Observer.PROCESS_AFTER_IBPB)
        error = _take_turns([work, *barriers, partial(library.ft_selftest_observe, *table)])
    if error:
        raise UserError(native.last_error())
    seconds = time.monotonic() - start
    work_ns, call_ns, seen_ns = rows[WARM_UP:].T * (seconds * 1e9 / (ticks() - first_tick))
    return Samples(classes[WARM_UP:], work_ns, call_ns, seen_ns)


def sample(subject: Subject, arm: Arm, count: int) -> Samples:
    """A new process has new pages, and so a new layout in the caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_sample_here, subject, arm, count).result()
