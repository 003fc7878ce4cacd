# SPDX-License-Identifier: MIT
"""The judge's significance tests, on pairs of times.

Each statistic is a sum of terms whose signs are fair coins when nothing leaks.
Its weights and thresholds may depend on the data in any way that ignores which
member of a pair is which. The p-values are exact or upper bounds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fixedtime.timings.pairs import Times

Counts = NDArray[np.int64]
Number = TypeVar("Number", bound=np.generic)

# The tail of a sum of weighted coin flips is at most 3.178 times the normal tail: Bentkus and
# Dzindzalieta, "A tight Gaussian bound for weighted sums of Rademacher random variables",
# Bernoulli 21(2), 2015. That of their squared projection is at most 2e³/9 = 4.463 times the
# chi-squared tail: Pinelis, "Extremal probabilistic problems and Hotelling's T² test under a
# symmetry condition", Annals of Statistics 22(1), 357-368, 1994 (arXiv math/0701806). Normal
# variables in place of the flips can only raise E(X - t)₊³, so Markov's inequality bounds the tail
# at x by E(χ - t)₊³ / (x - t)³. The log-concave tail of χ does no worse than exp(-x), for which
# t = x - 3 gives 3! e³ / 3³ times that tail. Both constants are rounded up.
NORMAL_SLACK = 3.18
CHI_SQUARED_SLACK = 4.47

QUANTILE_PAIRS = 100_000
MAX_BINS = 256
SEGMENTS = 24
LEVEL_PAIRS = 64
TAIL_SHARE = 0.05
# Fewer samples than this in a tail cannot reach significance even if one class has all.
SMALLEST_TAIL = 24


@dataclass(frozen=True)
class Estimate:
    """The second class minus the first, in nanoseconds, with its confidence interval."""

    ns: float
    low_ns: float
    high_ns: float
    standard_error_ns: float

    @property
    def largest_ns(self) -> float:
        return max(-self.low_ns, self.high_ns)


def p_values(first: Times, second: Times) -> dict[str, float]:
    """Each test's p-value, already corrected for the comparisons made inside it."""
    difference = second - first
    result = {
        "mean": _sum_test(difference),
        "shift": shift_test(difference, [0.1, 0.5, 0.9, 0.99]),
        "segments": _segment_test(np.sign(difference)),
    }
    del difference

    edges = _quantile_edges(first, second)
    table = _cross_table(first, second, edges)
    result["bins"] = _bin_test(table)
    raw = _threshold_test(table)
    result["late"] = _tail_test(first, second)
    result["early"] = _tail_test(-first, -second)

    # Drift smears a change of shape, so look for one around the local level too.
    level = _local_level(first, second)
    first, second = first - level, second - level
    centred = _threshold_test(_cross_table(first, second, _quantile_edges(first, second)))
    result["distribution"] = best_of([raw, centred])
    spread = np.abs(second, out=second) - np.abs(first, out=first)
    (clip,) = size_quantiles(spread, [0.9])
    result["spread"] = _sum_test(np.clip(spread, -clip, clip, out=spread))
    return result


def shift_test(difference: Times, shares: list[float]) -> float:
    """Compares means, with the differences clipped at each of these quantiles."""
    clips = np.unique(size_quantiles(difference, shares))
    return best_of([_sum_test(np.clip(difference, -clip, clip)) for clip in clips])


def shape_test(first: Times, second: Times) -> float:
    """The two tests of shape that find most, for where all would cost too much."""
    table = _cross_table(first, second, _quantile_edges(first, second)[::4])
    return best_of([_threshold_test(table), _tail_test(first, second)])


def sign_test(fewer: int, more: int) -> float:
    """The chance that fair coins split at least so unevenly."""
    return min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5))) if more else 1.0


def thin(values: NDArray[Number]) -> NDArray[Number]:
    return values[:: max(len(values) // QUANTILE_PAIRS, 1)]


def size_quantiles(values: Times, shares: list[float]) -> list[float]:
    """Quantiles of the sizes that are not zero, since most are on a coarse clock."""
    sizes = np.abs(thin(values))
    if np.count_nonzero(sizes) < len(sizes) / 10:
        sizes = np.abs(thin(values[values != 0]))
    sizes = sizes[sizes != 0]
    return list(map(float, np.quantile(sizes, shares))) if len(sizes) else [0.0] * len(shares)


def best_of(p: list[float] | Times) -> float:
    """Bonferroni's correction."""
    return min(1.0, float(np.min(p)) * len(p)) if len(p) else 1.0


def _sum_test(terms: Times) -> float:
    scale = math.sqrt(np.einsum("i,i", terms, terms))
    if not scale:
        return 1.0
    return min(1.0, NORMAL_SLACK * 2 * float(special.ndtr(-abs(terms.sum()) / scale)))


def chi_squared(statistic: float, freedom: int) -> float:
    if not freedom:
        return 1.0
    return min(1.0, CHI_SQUARED_SLACK * float(special.chdtrc(freedom, statistic)))


def _segment_test(signs: Times) -> float:
    """Finds leaks that cancel over the run, as those of several processes can."""
    parts = [part for part in np.array_split(signs, SEGMENTS) if part.any()]
    return chi_squared(sum(p.sum() ** 2 / np.count_nonzero(p) for p in parts), len(parts))


def _local_level(first: Times, second: Times) -> Times:
    """For each pair, the median of the pairs around it."""
    width = min(LEVEL_PAIRS, len(first))
    blocks = len(first) // width
    middles = (first + second)[: blocks * width].reshape(blocks, width)
    level = np.repeat(np.median(middles, axis=1, overwrite_input=True) / 2, width)
    padded: Times = np.pad(level, (0, len(first) - len(level)), mode="edge")
    return padded


def _quantile_edges(first: Times, second: Times) -> Times:
    """Edges of bins that are equally full, or hold one clock step each where those are coarse."""
    pooled = np.sort(np.concatenate([thin(first), thin(second)]))
    bins = int(np.clip(len(first) // 50, 2, MAX_BINS))
    edges = pooled[np.arange(1, bins) * len(pooled) // bins]
    # A value that fills several bins also needs an edge just below it.
    crowded = edges[1:][edges[1:] == edges[:-1]]
    edges = np.unique(np.concatenate([edges, np.nextafter(crowded, -np.inf)]))
    return np.asarray(edges)


def _cross_table(first: Times, second: Times, edges: Times) -> Counts:
    """Counts the pairs by the bin of each member. A bin includes its upper edge."""
    size = len(edges) + 1
    cells = np.searchsorted(edges, first) * size
    cells += np.searchsorted(edges, second)
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def _bin_test(table: Counts) -> float:
    """The Stuart-Maxwell test that both classes fill each bin equally often."""
    both = table + table.T
    variances, axes = np.linalg.eigh(np.diag(both.sum(axis=1)) - both)
    kept = variances > 1e-6
    excess = (table.sum(axis=0) - table.sum(axis=1)) @ axes[:, kept]
    return chi_squared(float((excess**2 / variances[kept]).sum()), int(kept.sum()))


def _band_test(table: Counts, low: Counts, high: Counts) -> float:
    """McNemar's exact test that both classes fall equally often in bins low to high - 1."""
    sums = np.pad(table.cumsum(axis=0).cumsum(axis=1), (1, 0))
    both = sums[high, high] - sums[low, high] - sums[high, low] + sums[low, low]
    only_first = sums[high, -1] - sums[low, -1] - both
    only_second = sums[-1, high] - sums[-1, low] - both
    fewer, more = np.minimum(only_first, only_second), np.maximum(only_first, only_second)
    return best_of(2 * special.betainc(more[more > 0], fewer[more > 0] + 1, 0.5))


def _threshold_test(table: Counts) -> float:
    """Kolmogorov-Smirnov's comparison, with each threshold weighed by its own variance."""
    low = np.arange(1, len(table))
    return _band_test(table, low, np.full_like(low, len(table)))


def _tail_test(first: Times, second: Times) -> float:
    """Compares how often each class is among the highest times, however high those are."""
    pooled = np.concatenate([first, second])
    size = int(len(pooled) * TAIL_SHARE)
    if size <= SMALLEST_TAIL:
        return 1.0
    pooled.partition(len(pooled) - size)
    tail = np.sort(pooled[-size:])[::-1]
    del pooled
    in_tail = (first > tail[-1]) | (second > tail[-1])
    first, second = first[in_tail], second[in_tail]

    ranks = np.geomspace(SMALLEST_TAIL, size - 1, 2 + int(2 * math.log2(size / SMALLEST_TAIL)))
    table = _cross_table(first, second, np.unique(tail[ranks.astype(int)]))
    # Stalls that both classes suffer can outnumber and outlast one class's late
    # exits, which then show only in a band of the tail.
    low, high = np.triu_indices(len(table), 1)
    bands = _band_test(table, low + 1, high + 1)
    # A rung of the overtime ladder has a gap below it: the best place for a threshold.
    below = tail[SMALLEST_TAIL:]
    gaps = (tail[SMALLEST_TAIL - 1 : -1] - below) / np.maximum(np.abs(below), 1)
    rungs = _cross_table(first, second, np.unique(below[np.argsort(gaps)[-3:]]))
    spikes = [_spike_test(first, second, band) for band in _spikes(tail)]
    return best_of([_threshold_test(table), bands, _threshold_test(rungs), best_of(spikes)])


def _spikes(tail: Times) -> Iterator[tuple[float, float]]:
    """For several counts, the band where that many times lie densest beside their neighbours.

    A rung that stands among stalls has no gap below it, but is such a spike.
    """
    count = 2 * SMALLEST_TAIL
    while 3 * count < len(tail):
        spans = tail[:-count] - tail[count:]
        beside = np.minimum(spans[: -2 * count], spans[2 * count :])
        start = count + int(np.argmax(beside / (spans[count:-count] + 1)))
        yield tail[start + count], tail[start]
        count *= 2


def _spike_test(first: Times, second: Times, band: tuple[float, float]) -> float:
    table = _cross_table(first, second, np.array([np.nextafter(band[0], -np.inf), band[1]]))
    return _band_test(table, np.array([1]), np.array([2]))
