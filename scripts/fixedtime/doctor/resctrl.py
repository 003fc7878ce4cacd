# SPDX-License-Identifier: MIT
"""Ways of the L3 for one user, through resctrl. fixedtime-doctor(1) gives the method."""

import contextlib
import os
import pwd
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from fixedtime import native
from fixedtime.doctor.checks import Check
from fixedtime.errors import UserError
from fixedtime.system import machine

ROOT = Path("/sys/fs/resctrl")
# A user gets this part of each cache's ways, and no fewer than LEAST_WAYS.
PART = 8
LEAST_WAYS = 2

# By resource, such as L3 or L3CODE, and then by instance of the cache: the mask of ways.
Schemata = dict[str, dict[str, int]]


def group_of(uid: int) -> Path:
    """lib/core/kernel/resctrl.c looks for the same name."""
    return ROOT / f"fixedtime-{uid}"


def is_offered() -> bool:
    return (ROOT / "info").is_dir() or bool(re.search(r"\bcat_l3\b", machine.read("/proc/cpuinfo")))


def _read(group: Path) -> Schemata:
    """The caches alone: the other lines limit the bandwidth of memory."""
    lines = re.findall(r"^ *(L[23]\w*):(.*)", machine.read(group / "schemata"), re.MULTILINE)
    return {
        resource: {cache: int(mask, 16) for cache, mask in re.findall(r"(\d+)= *(\w+)", masks)}
        for resource, masks in lines
    }


def _write(group: Path, schemata: Schemata) -> None:
    lines = (
        f"{resource}:{';'.join(f'{cache}={mask:x}' for cache, mask in masks.items())}\n"
        for resource, masks in schemata.items()
    )
    (group / "schemata").write_text("".join(lines))


def _info(resource: str, name: str, base: int = 16) -> int:
    return int((ROOT / "info" / resource / name).read_text(), base)


def _lowest_ways(resource: str, mask: int) -> int:
    """Intel wants each mask in one piece, and its devices write into the highest ways."""
    least = _info(resource, "min_cbm_bits", 10)
    count = max(_info(resource, "cbm_mask").bit_count() // PART, LEAST_WAYS, least)
    ways = (mask & -mask) * ((1 << count) - 1)
    left = (mask & ~ways).bit_count()
    if ways & ~mask or ways & _info(resource, "shareable_bits") or left < count:
        raise UserError(
            f"the {resource} has no {count} ways to spare in the default group's mask {mask:x}; "
            f"remove a group from {ROOT}, and give its ways back in {ROOT}/schemata"
        )
    return ways


def _split(default: Schemata) -> tuple[Schemata, Schemata]:
    """The user's ways, and the rest. The kernel calls a group exclusive only if its L2 is too."""
    own = {
        resource: {cache: _lowest_ways(resource, mask) for cache, mask in masks.items()}
        for resource, masks in default.items()
    }
    rest = {
        resource: {cache: mask & ~own[resource][cache] for cache, mask in masks.items()}
        for resource, masks in default.items()
    }
    return own, rest


def _uid(user: str) -> int:
    try:
        return (pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)).pw_uid
    except (KeyError, OverflowError):
        raise UserError(f"there is no user {user!r}; give --partition a name or a uid") from None


def _mount() -> None:
    if not is_offered():
        raise UserError('this CPU has no cache allocation; use "fixedtime colours reserve 4"')
    if not (ROOT / "info").is_dir():
        command = ["mount", "-t", "resctrl", "resctrl", str(ROOT)]
        mounted = subprocess.run(command, capture_output=True, text=True, check=False)
        if mounted.returncode:
            raise UserError(f"resctrl cannot be mounted: {mounted.stderr.strip()}")


def _create(group: Path, uid: int) -> None:
    """Undoes every step if one fails."""
    default = _read(ROOT)
    if not any(resource.startswith("L3") for resource in default):
        raise UserError(f'{ROOT} cannot divide the L3; use "fixedtime colours reserve 4"')
    own, rest = _split(default)
    with contextlib.ExitStack() as undo:
        try:
            group.mkdir()
            undo.callback(_write, ROOT, default)
            undo.callback(group.rmdir)  # first, since an exclusive group would refuse the other
            _write(group, own)
            _write(ROOT, rest)
            (group / "mode").write_text("exclusive\n")
            os.chown(group / "tasks", uid, -1)
        except OSError as error:
            status = machine.read(ROOT / "info/last_cmd_status")
            cause = error.strerror if status in ("", "ok") else status
            raise UserError(f"{group} cannot be set up: {cause}; nothing was changed") from None
        undo.pop_all()


def set_up(user: str) -> str:
    """Returns what the user now has."""
    uid = _uid(user)
    if os.geteuid():
        raise UserError("only root can divide the cache; run this with sudo")
    _mount()
    group = group_of(uid)
    if not group.exists():
        _create(group, uid)
    elif machine.read(group / "mode") != "exclusive":
        raise UserError(f"{group} shares its ways; remove it with rmdir, and run this again")
    else:
        os.chown(group / "tasks", uid, -1)
    return f"{user} has {share(uid):.0%} of the L3 in {group}, until the next boot"


def share(uid: int) -> float:
    """Of the L3's ways. Zero if the user has no group."""
    shares = [
        mask.bit_count() / _info(resource, "cbm_mask").bit_count()
        for resource, masks in _read(group_of(uid)).items()
        for mask in masks.values()
        if resource.startswith("L3")
    ]
    return min(shares, default=0.0)


def run_all() -> Iterator[Check]:
    mend = (f"fixedtime doctor --partition {os.geteuid()}",)
    if not share(os.geteuid()):
        if is_offered():
            detail = "resctrl can give this user its own ways of the L3, at no cost in memory"
            yield Check("cache allocation", None, False, detail, mend)
    elif native.core().ft_probe_exclusive(b"ways"):
        problem = native.last_error().partition(";")[0]
        yield Check("cache allocation", "exclusive", False, problem, mend)
    else:
        detail = f"this user has {share(os.geteuid()):.0%} of the L3's ways"
        yield Check("cache allocation", "exclusive", True, detail)
