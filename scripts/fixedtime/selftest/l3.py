# SPDX-License-Identifier: MIT
"""The shared cache's channel, by the partition test that doctor also runs."""

import os
from collections.abc import Collection

from fixedtime.doctor import colour, partition, resctrl
from fixedtime.selftest.results import Finding, Result

NAME = "l3"
RESULTS = {
    "partitioned": Result.CLOSED,
    "shared": Result.OPEN,
    "inconclusive": Result.INCONCLUSIVE,
}
# Of the cache, for ordinary pages that stand in for coloured ones.
PLAIN_SHARE = 1 / 8


def test(without: Collection[str]) -> Finding:
    if not partition.l3_bytes():
        return Finding(NAME, Result.NOT_AVAILABLE, "none", "the kernel reports no such cache")
    if "colours" in without:
        verdict = partition.self_test(PLAIN_SHARE, coloured=False)
        return Finding(NAME, RESULTS[verdict.outcome], "none", verdict.detail)
    if share := resctrl.share(os.geteuid()):
        verdict = partition.test_ways(share)
        result = RESULTS[verdict.outcome]
        return Finding(NAME, result, "cache allocation", verdict.detail, {"share": share})
    try:
        share = colour.allotment().share
    except colour.NoColours as error:
        control = partition.self_test(PLAIN_SHARE, coloured=False)
        detail = f"no colours ({error}); {control.detail}"
        return Finding(NAME, Result.NOT_AVAILABLE, "none", detail)
    verdict = partition.self_test(share)
    result = RESULTS[verdict.outcome]
    return Finding(NAME, result, "cache colours", verdict.detail, {"share": share})
