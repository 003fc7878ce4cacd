# SPDX-License-Identifier: MIT
"""The conditions that each protection level rests on, and the mend for each."""

import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.service import upgrade
from fixedtime.system import device, machine, pages

DEVICE = device.PATH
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
        mend.append("fixedtime status   # as root: the module's quotas and missing hooks")
        mend.append("modprobe -r fixedtime && modprobe fixedtime   # after an upgrade")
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


def missing_features() -> Iterator[Check]:
    """A kernel that lacks a hook point turns one feature off; the module still loads."""
    info = device.info()
    for bit, promise in device.FEATURES.items():
        if info and not info.features & bit:
            detail = f"turned off on this kernel: {promise}"
            yield Check("module feature", None, False, detail, ("dmesg | grep fixedtime",))


def quiet_cores() -> Check:
    tickless = machine.read("/sys/devices/system/cpu/nohz_full").replace("(null)", "")
    if tickless and machine.read("/sys/devices/system/cpu/isolated"):
        return Check(
            "interrupt-free cores", None, True, f"CPUs {tickless}, for constant-trace mode"
        )
    last = (os.cpu_count() or 1) - 1
    options = f"nohz_full={last} isolcpus=managed_irq,domain,{last} irqaffinity=0"
    mend = (
        f"echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX {options}\"' "
        "> /etc/default/grub.d/fixedtime.cfg && update-grub && reboot",
    )
    detail = "none, so constant-trace mode takes interrupts"
    return Check("interrupt-free cores", None, False, detail, mend if last else ())


def transactions() -> Check:
    ok = native.core().ft_probe_rtm() == 0
    return Check("transactions", None, ok, "RTM commits" if ok else native.last_error())


def drop_ins() -> Iterator[Check]:
    for warning in upgrade.warnings():
        yield Check("drop-in", None, False, warning, (upgrade.MEND,))


def run_all() -> Iterator[Check]:
    yield from (module(), *missing_features(), clock(), quiet_cores(), transactions())
    yield from drop_ins()


def level(checks: list[Check]) -> str:
    """The highest level whose conditions hold, with those of the levels below it."""
    reached = "padding"
    for name in ("isolation", "exclusive"):
        conditions = [check.ok for check in checks if check.needed_for == name]
        if not (conditions and all(conditions)):
            break
        reached = name
    return reached
