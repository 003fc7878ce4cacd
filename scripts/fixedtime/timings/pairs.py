# SPDX-License-Identifier: MIT
"""Turns interleaved samples of two classes into pairs that were taken close together.

If the order was random and nothing leaks, a fair coin decided which member of
each pair got which class, whatever the machine did meanwhile. Every test of the
judge rests on that alone, so drift, ties and heavy tails raise no alarm.
"""

import math

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]

# Samples of the rarer class in a block. Fewer would follow drift more closely
# and leave more samples without a partner; this leaves 7%.
BLOCK_SAMPLES = 64
# Blocks are handled about this many samples at a time, to bound the memory.
CHUNK = 1 << 18
# A random order falls this many deviations short of its class changes once in 1e9 runs.
CLUMPED_Z = 6.0


def order_fault(second: Flags, ns: Times) -> str | None:
    """Why this order of samples cannot tell drift from a leak, or None if it can."""
    total, count = len(second), int(np.count_nonzero(second))
    expected = 2 * count * (total - count) / total
    deviation = math.sqrt(expected * max(expected - 1, 0) / (total - 1))
    if np.count_nonzero(second[1:] != second[:-1]) < expected - CLUMPED_Z * deviation:
        return (
            "the classes were not interleaved, so drift cannot be told from a leak; sample them "
            "in random order, or pass --interleaved if the rows were only grouped afterwards"
        )
    if _is_sorted(ns[second]) and _is_sorted(ns[~second]):
        return "the samples are sorted by time, so the order of sampling is lost; keep that order"
    return None


def _is_sorted(ns: Times) -> bool:
    if len(ns) < 20 or ns[0] == ns[-1]:
        return False
    return bool(np.all(ns[1:] >= ns[:-1]) or np.all(ns[1:] <= ns[:-1]))


def pair_up(second: Flags, ns: Times) -> tuple[Times, Times]:
    """The times of the first class and of the second, aligned in pairs."""
    a, b = match(second)
    return ns[a], ns[b]


def neighbours(second: Flags) -> tuple[Places, Places]:
    """Where samples 0 and 1, 2 and 3 and so on are of both classes, the place of each class."""
    starts = 2 * np.flatnonzero(second[0:-1:2] != second[1::2])
    swapped = second[starts]
    return starts + swapped, starts + ~swapped


def match(second: Flags, block_samples: int = BLOCK_SAMPLES) -> tuple[Places, Places]:
    """The places of the first class's samples and of their partners."""
    if np.all(second[0:-1:2] != second[1::2]):
        return neighbours(second)

    total, count = len(second), int(np.count_nonzero(second))
    width = min(total, round(block_samples * total / min(count, total - count)))
    whole = total - total % width
    step = max(CHUNK // width, 1) * width
    spans = [(start, min(start + step, whole), width) for start in range(0, whole, step)]
    if whole < total:
        spans.append((whole, total, total - whole))

    # The seed is fixed so that the same samples always get the same verdict.
    generator = np.random.default_rng(0)
    firsts, seconds = [], []
    for start, stop, width in spans:
        # Matching in sampling order would make the coins of neighbouring pairs agree.
        index = generator.permuted(np.arange(start, stop).reshape(-1, width), axis=1)
        flags = second[index]
        seen = np.cumsum(flags, axis=1, dtype=np.int32)
        pairs = np.minimum(seen[:, -1:], width - seen[:, -1:])
        firsts.append(index[~flags & (np.arange(1, width + 1) - seen <= pairs)])
        seconds.append(index[flags & (seen <= pairs)])
    return np.concatenate(firsts), np.concatenate(seconds)
