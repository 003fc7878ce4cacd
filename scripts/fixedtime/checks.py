# SPDX-License-Identifier: MIT
"""The conditions that each protection level rests on, and the mend for each."""

import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fixedtime import machine, native, pages
from fixedtime.errors import UserError

DEVICE = Path("/dev/fixedtime")
SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
ENROLMENT = (
    "mokutil --import /var/lib/dkms/mok.pub   # choose a one-time password",
    "reboot   # at the firmware's prompt, choose Enroll MOK and give that password",
)


@dataclass(frozen=True)
class Check:
    name: str
    needed_for: str | None  # a level, or None for advice
    ok: bool
    detail: str
    mend: tuple[str, ...] = ()  # commands, for root


def secure_boot() -> bool:
    # The variable's value follows four bytes of attributes.
    return machine.read(SECURE_BOOT).endswith("\x01")


def clock() -> Check:
    if native.core().ft_probe_clock() == b"tsc":
        return Check("clock", None, True, "the TSC, which the kernel trusts")
    folder = "/sys/devices/system/clocksource/clocksource0"
    offered = "tsc" in machine.read(f"{folder}/available_clocksource").split()
    mend = (f"echo tsc > {folder}/current_clocksource",) if offered else ()
    return Check("clock", None, False, "CLOCK_MONOTONIC, which makes each call dearer", mend)


def module() -> Check:
    level = native.core().ft_probe_level()
    problem = native.last_error()
    if level < 0:
        raise UserError(problem)
    if pages.LEVELS[level] != "padding":
        return Check("module", "isolation", True, "loaded, and this user can attach to it")

    release = platform.release()
    mend: list[str] = []
    if DEVICE.exists() and not os.access(DEVICE, os.R_OK | os.W_OK):
        mend.append(f"adduser {os.environ.get('USER', 'USER')} fixedtime   # then log in again")
    elif DEVICE.exists():
        mend.append("modprobe -r fixedtime && modprobe fixedtime")
    elif Path("/sys/module/fixedtime").exists():
        problem = f"the module is loaded, but {DEVICE} is not visible here, as in a container"
        mend.append(f"docker run --device {DEVICE} ...   # or your runtime's equivalent")
    else:
        problem = "the module is not loaded"
        if not any(Path("/lib/modules", release, "updates").rglob("fixedtime.ko*")):
            mend.append(f"apt install fixedtime-dkms linux-headers-{release}")
        if secure_boot():
            problem += "; Secure Boot admits it only once the DKMS key is enrolled"
            mend += ENROLMENT
        mend.append("modprobe fixedtime")
    return Check("module", "isolation", False, problem, tuple(mend))


def run_all() -> Iterator[Check]:
    yield module()
    yield clock()


def level(checks: list[Check]) -> str:
    """The highest level whose conditions hold, with those of the levels below it."""
    reached = "padding"
    for name in ("isolation", "exclusive"):
        conditions = [check.ok for check in checks if check.needed_for == name]
        if not (conditions and all(conditions)):
            break
        reached = name
    return reached
