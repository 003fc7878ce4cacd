# SPDX-License-Identifier: MIT
"""The timing self-test: can memory outside a partition push its lines out of the L3?

A partition is a user's colours, or its ways. Colours fail under a hypervisor, or
with a cache that hashes low address bits.
"""

import contextlib
import ctypes
import mmap
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
# The share of the kept lines that outside memory may evict, and that inside memory must.
MOST_EVICTED = 0.1
LEAST_EVICTED = 0.5

Pages = Sequence[int]
# Gives that many pages, by address.
Source = Callable[[int], Pages]
Meanwhile = ctypes.CFUNCTYPE(None)


class Treatment(NamedTuple):
    swept: Pages = ()
    flush: bool = False
    outsider: ThreadPoolExecutor | None = None  # sweeps in this thread's stead


class Timings(NamedTuple):
    """Nanoseconds to load a line of the partition again, after each treatment."""

    untouched: float
    flushed: float
    inside: float
    outside: float

    def evicted(self, time: float) -> float:
        return min(max((time - self.untouched) / (self.flushed - self.untouched), 0), 1)


class Verdict(NamedTuple):
    outcome: Literal["partitioned", "shared", "inconclusive"]
    detail: str


def l3_bytes() -> int:
    size = machine.read(Path("/sys/devices/system/cpu/cpu0/cache/index3/size"))
    return int(size.removesuffix("K") or 0) * 1024


def _array(pages: Pages) -> tuple[object, ctypes.c_size_t]:
    return (ctypes.c_void_p * len(pages))(*pages), ctypes.c_size_t(len(pages))


def _reloader(kept: Pages, treatment: Treatment) -> Callable[[], int]:
    reload = native.core().ft_probe_reload
    reload.restype = ctypes.c_uint64
    swept, flush, outsider = treatment
    if not outsider:
        return partial(reload, *_array(kept), *_array(swept), flush, None)
    sweep = _reloader(swept[:1], Treatment(swept[1:]))
    meanwhile = Meanwhile(lambda: outsider.submit(sweep).result())
    return partial(reload, *_array(kept), *_array(()), flush, meanwhile)


def _median_times(kept: Pages, treatments: Sequence[Treatment]) -> list[float]:
    """The treatments take turns, so that a busy spell falls on all of them."""
    reloaders = [_reloader(kept, treatment) for treatment in treatments]
    rounds = [[reload() for reload in reloaders] for _ in range(ROUNDS)]
    lines = len(kept) * LINES_PER_PAGE
    return [statistics.median(times) / lines for times in zip(*rounds, strict=True)]


def measure(
    own: Source,
    other: Source,
    cache_pages: int,
    share: float,
    outsider: ThreadPoolExecutor | None = None,
) -> Timings:
    """`share` is the partition's part of the cache. Sweeps nothing if there is no cache to see."""
    own_pages = max(int(cache_pages * share), 4)
    kept = own(own_pages // 4)
    limits = [Treatment(), Treatment(flush=True)]
    untouched, flushed = _median_times(kept, limits)
    if flushed < LEAST_CONTRAST * untouched:
        return Timings(untouched, flushed, untouched, untouched)
    sweeps = [Treatment(own(3 * own_pages)), Treatment(other(2 * cache_pages), outsider=outsider)]
    return Timings(*_median_times(kept, [*limits, *sweeps]))


def judge(timings: Timings) -> Verdict:
    if timings.flushed < LEAST_CONTRAST * timings.untouched:
        return Verdict("inconclusive", "a flushed line loads about as fast as a cached one")
    same, other = map(timings.evicted, (timings.inside, timings.outside))
    detail = (
        f"memory outside the partition evicted {other:.0%} of its lines, and its own {same:.0%}"
    )
    if other > MOST_EVICTED:
        return Verdict("shared", detail)
    return Verdict("partitioned" if same >= LEAST_EVICTED else "inconclusive", detail)


def judge_plain(timings: Timings) -> Verdict:
    """With no colours, the test can only show that there is something to protect."""
    verdict = judge(timings)
    if verdict.outcome != "shared":
        return Verdict("inconclusive", "the control saw nothing")
    evicted = timings.evicted(timings.outside)
    return Verdict("shared", f"other memory evicted {evicted:.0%} of the watched lines")


def judge_ways(control: Timings, joined: Timings) -> Verdict:
    """Two virtual CPUs may share no cache, whatever the kernel says. The control shows that."""
    plain = judge_plain(control)
    return judge(joined) if plain.outcome == "shared" else plain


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


def _sharing_the_l3(cpu: int) -> set[int]:
    listed = machine.read(f"/sys/devices/system/cpu/cpu{cpu}/cache/index3/shared_cpu_map")
    mask = int(listed.replace(",", "") or "0", 16)
    return {other for other in range(mask.bit_length()) if mask >> other & 1}


def test_ways(share: float) -> Verdict:
    """Ways belong to a thread, so one joins them, and another sweeps from a second CPU."""
    cpu = max(os.sched_getaffinity(0))
    if not (others := _sharing_the_l3(cpu) - {cpu}):
        return Verdict("inconclusive", f"no other CPU shares an L3 with CPU {cpu}")

    def join() -> None:
        if native.core().ft_probe_exclusive(b"joining the ways"):
            raise UserError(native.last_error())

    with contextlib.ExitStack() as stack:
        plain = partial(ordinary_pages, stack, advice=mmap.MADV_NOHUGEPAGE)
        insider, outsider = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        try:
            # Both start from this thread, since a thread inherits its parent's ways.
            outsider.submit(os.sched_setaffinity, 0, {min(others)}).result()
            insider.submit(os.sched_setaffinity, 0, {cpu}).result()
            run = partial(measure, plain, plain, l3_bytes() // PAGE, share, outsider)
            control = insider.submit(run).result()
            insider.submit(join).result()
            return judge_ways(control, insider.submit(run).result())
        except (UserError, OSError) as error:
            return Verdict("inconclusive", str(error))
