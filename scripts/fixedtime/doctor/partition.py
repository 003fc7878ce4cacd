# SPDX-License-Identifier: MIT
"""The timing self-test: can memory of other colours push coloured lines out of the L3?

Under a hypervisor, or with a cache that hashes low address bits, it can.
"""

import contextlib
import ctypes
import mmap
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.system import machine

PAGE = 4096
LINES_PER_PAGE = 64
ROUNDS = 7
# A load from memory must take this many times one from the cache, or there is nothing to see.
LEAST_CONTRAST = 1.5
# The share of the kept lines that other colours may evict, and that the same colours must.
MOST_EVICTED = 0.1
LEAST_EVICTED = 0.5

Pages = Sequence[int]
# Gives that many pages, by address.
Source = Callable[[int], Pages]


class Timings(NamedTuple):
    """Nanoseconds to load a coloured line again, after each treatment."""

    untouched: float
    flushed: float
    same_colours: float
    other_colours: float

    def evicted(self, time: float) -> float:
        return min(max((time - self.untouched) / (self.flushed - self.untouched), 0), 1)


class Verdict(NamedTuple):
    outcome: Literal["partitioned", "shared", "inconclusive"]
    detail: str


def l3_bytes() -> int:
    size = machine.read(Path("/sys/devices/system/cpu/cpu0/cache/index3/size"))
    return int(size.removesuffix("K") or 0) * 1024


def _median_times(kept: Pages, treatments: Sequence[tuple[Pages, bool]]) -> list[float]:
    """The treatments take turns, so that a busy spell falls on all of them."""

    def array(pages: Pages) -> tuple[object, ctypes.c_size_t]:
        return (ctypes.c_void_p * len(pages))(*pages), ctypes.c_size_t(len(pages))

    reload = native.core().ft_probe_reload
    reload.restype = ctypes.c_uint64
    calls = [(*array(kept), *array(swept), flush) for swept, flush in treatments]
    rounds = [[reload(*call) for call in calls] for _ in range(ROUNDS)]
    lines = len(kept) * LINES_PER_PAGE
    return [statistics.median(times) / lines for times in zip(*rounds, strict=True)]


def measure(coloured: Source, other: Source, cache_pages: int, share: float) -> Timings:
    """`share` is the coloured part of the cache. Sweeps nothing if there is no cache to see."""
    own_pages = max(int(cache_pages * share), 4)
    kept = coloured(own_pages // 4)
    untouched, flushed = _median_times(kept, [((), False), ((), True)])
    if flushed < LEAST_CONTRAST * untouched:
        return Timings(untouched, flushed, untouched, untouched)
    sweeps = [(coloured(3 * own_pages), False), (other(2 * cache_pages), False)]
    return Timings(*_median_times(kept, [((), False), ((), True), *sweeps]))


def judge(timings: Timings) -> Verdict:
    if timings.flushed < LEAST_CONTRAST * timings.untouched:
        return Verdict("inconclusive", "a flushed line loads about as fast as a cached one")
    same, other = map(timings.evicted, (timings.same_colours, timings.other_colours))
    detail = f"other colours evicted {other:.0%} of the coloured lines, the same colours {same:.0%}"
    if other > MOST_EVICTED:
        return Verdict("shared", detail)
    return Verdict("partitioned" if same >= LEAST_EVICTED else "inconclusive", detail)


def judge_plain(timings: Timings) -> Verdict:
    """With no colours, the test can only show that there is something to protect."""
    verdict = judge(timings)
    if verdict.outcome != "shared":
        return Verdict("inconclusive", "the control saw nothing")
    evicted = timings.evicted(timings.other_colours)
    return Verdict("shared", f"other memory evicted {evicted:.0%} of the watched lines")


def ordinary_pages(stack: contextlib.ExitStack, count: int, advice: int) -> Pages:
    memory = stack.enter_context(mmap.mmap(-1, count * PAGE, flags=mmap.MAP_PRIVATE))
    with contextlib.suppress(OSError):  # a kernel without huge pages knows no such advice
        memory.madvise(advice)
    memory[::PAGE] = b"\1" * count
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return range(start, start + count * PAGE, PAGE)


@contextlib.contextmanager
def _region(count: int) -> Iterator[Pages]:
    memory, size = ctypes.c_void_p(), ctypes.c_size_t(count * PAGE)
    if native.core().fixed_time_colour_alloc(size, ctypes.byref(memory)) or not memory.value:
        raise UserError(native.last_error())
    try:
        yield range(memory.value, memory.value + size.value, PAGE)
    finally:
        native.core().fixed_time_colour_free(memory, size)


def self_test(share: float, coloured: bool = True) -> Verdict:
    """Tests the calling user's colours, which are `share` of them all, or plain pages instead."""
    if not (cache_pages := l3_bytes() // PAGE):
        return Verdict("inconclusive", "the kernel reports no L3 cache")
    with contextlib.ExitStack() as stack:

        def plain(count: int) -> Pages:
            return ordinary_pages(stack, count, mmap.MADV_NOHUGEPAGE)

        def region(count: int) -> Pages:
            return stack.enter_context(_region(count))

        try:
            timings = measure(region if coloured else plain, plain, cache_pages, share)
        except (UserError, OSError) as error:
            return Verdict("inconclusive", str(error))
    return judge(timings) if coloured else judge_plain(timings)
