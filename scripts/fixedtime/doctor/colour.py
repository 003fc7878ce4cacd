# SPDX-License-Identifier: MIT
"""Whether this user can have cache colours, and, apart from that, whether they isolate."""

import errno
import re
from collections.abc import Iterator
from typing import NamedTuple

from fixedtime.doctor import partition
from fixedtime.doctor.checks import Check
from fixedtime.errors import UserError
from fixedtime.system import device, layouts, machine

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


class NoColours(UserError):
    def __init__(self, detail: str, mend: str) -> None:
        super().__init__(detail)
        self.mend = mend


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
        raise NoColours(*OBSTACLES.get(error.errno, ("they need the module", RESERVE))) from None
    return Allotment(query.total, query.colours, query.free_pages)


def colours() -> Iterator[Check]:
    try:
        got = allotment()
    except NoColours as error:
        yield Check("cache colours", "exclusive", False, str(error), (error.mend,))
        yield Check("L3 isolation", None, False, "not claimed: there are no colours to test")
        return
    free_mib = got.free_pages * partition.PAGE >> 20
    detail = f"this user gets {got.own} of {got.total}, with {free_mib} MiB free"
    yield Check("cache colours", "exclusive", True, detail)
    yield isolation(partition.self_test(got.share))


def isolation(verdict: partition.Verdict) -> Check:
    opening = {
        "partitioned": "the timing self-test passed",
        "shared": "not claimed: colours do not partition this cache",
        "inconclusive": "not claimed: the timing self-test was inconclusive",
    }[verdict.outcome]
    ok = verdict.outcome == "partitioned"
    return Check("L3 isolation", None, ok, f"{opening}; {verdict.detail}")


def cache_allocation() -> Iterator[Check]:
    if re.search(r"\bcat_l3\b", machine.read("/proc/cpuinfo")):
        mounted = " resctrl " in machine.read("/proc/mounts")
        detail = "resctrl can give a service its own ways of the L3, at no cost in memory"
        mend = ("mount -t resctrl resctrl /sys/fs/resctrl",)
        yield Check("cache allocation", None, mounted, detail, mend)


def run_all() -> Iterator[Check]:
    yield from (*colours(), *cache_allocation())
