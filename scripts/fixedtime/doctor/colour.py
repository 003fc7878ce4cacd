# SPDX-License-Identifier: MIT
"""Whether this user can have cache colours, and, apart from that, whether they isolate."""

import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

from fixedtime.doctor import partition, resctrl
from fixedtime.doctor.checks import Check
from fixedtime.errors import UserError
from fixedtime.system import device, layouts

RESERVE = "fixedtime colours reserve 4"
OBSTACLES: dict[int | None, tuple[str, str]] = {
    errno.ENODEV: ("none is reserved", RESERVE),
    errno.EUSERS: (
        "every reserved one belongs to another user",
        "fixedtime colours reserve 8   # once the coloured processes have stopped",
    ),
    errno.EXDEV: ("a huge-page pool spans every colour", "sysctl vm.nr_hugepages=0"),
    errno.EOPNOTSUPP: ("colouring is off on this kernel", "dmesg | grep fixedtime"),
    errno.ENOTTY: ("colouring is off on this kernel", "dmesg | grep fixedtime"),
}
# With these, ways of its own are enough for a user, as in ft_colour_offered().
NOT_OFFERED = (errno.ENODEV, errno.EOPNOTSUPP, errno.ENOTTY)


class NoColours(UserError):
    def __init__(self, detail: str, mend: str, code: int | None) -> None:
        super().__init__(detail)
        self.mend = mend
        self.code = code


class Allotment(NamedTuple):
    total: int
    own: int
    free_pages: int

    @property
    def share(self) -> float:
        return self.own / self.total


def allotment() -> Allotment:
    query = layouts.fixedtime_colour_query()
    try:
        device.ask(layouts.FIXEDTIME_IOC_COLOUR_QUERY, query)
    except OSError as error:
        detail, mend = OBSTACLES.get(error.errno, ("they need the module", RESERVE))
        raise NoColours(detail, mend, error.errno) from None
    return Allotment(query.total, query.colours, query.free_pages)


def colours(has_ways: bool) -> Iterator[Check]:
    try:
        got = allotment()
    except NoColours as error:
        if has_ways and error.code in NOT_OFFERED:
            detail = f"{error}, so the pages of libraries stay shared with other users"
            yield Check("cache colours", None, False, detail, (error.mend,))
        else:
            yield Check("cache colours", "exclusive", False, str(error), (error.mend,))
        if not has_ways:
            yield Check("L3 isolation", None, False, "not claimed: there are no colours to test")
        return
    free_mib = got.free_pages * partition.PAGE >> 20
    detail = f"this user gets {got.own} of {got.total}, with {free_mib} MiB free"
    yield Check("cache colours", "exclusive", True, detail)
    if not has_ways:
        yield isolation(partition.self_test(got.share))


def isolation(verdict: partition.Verdict) -> Check:
    opening = {
        "partitioned": "the timing self-test passed",
        "shared": "not claimed: this cache is not partitioned",
        "inconclusive": "not claimed: the timing self-test was inconclusive",
    }[verdict.outcome]
    ok = verdict.outcome == "partitioned"
    return Check("L3 isolation", None, ok, f"{opening}; {verdict.detail}")


def run_all() -> Iterator[Check]:
    ways = resctrl.share(os.geteuid())
    yield from (*colours(bool(ways)), *resctrl.run_all())
    if ways:
        yield isolation(partition.test_ways(ways))
