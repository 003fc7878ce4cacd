# SPDX-License-Identifier: MIT
"""The self-test claims L3 isolation only when its control works and other colours do no harm."""

import contextlib
import mmap

import pytest

from fixedtime.doctor import colour as checks_colour
from fixedtime.doctor import partition
from fixedtime.doctor.partition import PAGE, Timings

COLOURS, OWN = 32, 4


@pytest.mark.parametrize(
    ("timings", "outcome"),
    [
        (Timings(10, 100, 90, 12), "partitioned"),
        (Timings(10, 100, 90, 25), "shared"),
        (Timings(10, 100, 20, 90), "shared"),
        (Timings(10, 100, 20, 10), "inconclusive"),
        (Timings(10, 11, 11, 10), "inconclusive"),
        (Timings(10, 10, 10, 10), "inconclusive"),
    ],
)
def test_isolation_is_claimed_only_on_a_pass(timings, outcome):
    verdict = partition.judge(timings)
    assert verdict.outcome == outcome
    assert checks_colour.isolation(verdict).ok == (outcome == "partitioned")


def measure_natively(is_coloured):
    cache_pages = partition.l3_bytes() // PAGE
    if not cache_pages:
        pytest.skip("the kernel reports no L3 cache")
    with contextlib.ExitStack() as stack:

        def source(coloured, share):
            def pages(count):
                # With room to skip the ends, which are not in huge pages.
                pool = partition.ordinary_pages(
                    stack, int(count / share) + 2048, mmap.MADV_HUGEPAGE
                )
                return [page for page in pool[512:] if is_coloured(page) == coloured][:count]

            return pages

        share = OWN / COLOURS
        timings = partition.measure(
            source(True, share), source(False, 1 - share), cache_pages, share
        )
    print(timings, partition.judge(timings))
    return timings


@pytest.mark.timing
def test_pages_that_are_not_coloured_do_not_pass():
    # Runs of pages this long cover every colour, however they are placed.
    timings = measure_natively(lambda page: page // PAGE // 64 % COLOURS < OWN)
    assert partition.judge(timings).outcome != "partitioned"


@pytest.mark.timing
@pytest.mark.slow
def test_a_real_cache_gets_a_verdict():
    """In a huge page, an address shows its colour, so this needs no module."""
    timings = measure_natively(lambda page: page // PAGE % COLOURS < OWN)
    assert partition.judge(timings).outcome != "inconclusive"
