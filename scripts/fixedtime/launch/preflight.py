# SPDX-License-Identifier: MIT
"""Proves that every hook can be placed, before the program is allowed to start.

The helper itself does the placing, in a dry run that lib/preload/main.c
describes, so this check cannot disagree with the real start.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.launch import binaries

DRY_RUN_SECONDS = 60
NOTES_WITHIN = 16384  # linkers put the build ID in the first page


@dataclass(frozen=True)
class Target:
    """One function of a hook or preset line, as a dry run reports it."""

    is_live: bool
    line: int
    text: str
    library: str
    build_id: str


def start(program: Path, env: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            [program], env=env, input=b"", capture_output=True, timeout=DRY_RUN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{program} hung while its hooks were tried; check LD_PRELOAD") from None


def check_helper_loads(program: Path, env: Mapping[str, str]) -> None:
    """The loader skips a preload that it cannot map, and the dry run would then be a real one."""
    helper = env["LD_PRELOAD"].rpartition(":")[2]
    listing = start(program, {**env, "LD_TRACE_LOADED_OBJECTS": "1"})
    if os.fsencode(f"{helper} (0x") not in listing.stdout:
        raise UserError(
            f"{program} cannot load {helper}; check the file's mode, and any AppArmor or SELinux "
            f"profile of the program ({listing.stderr.decode(errors='replace').strip()})"
        )


def dry_run(program: Path, env: Mapping[str, str], load: str | None = None) -> list[Target]:
    if load:
        env = {**env, "FIXEDTIME_DRY_RUN_LOAD": load}
    else:
        check_helper_loads(program, env)
    result = start(program, env)
    fields = [os.fsdecode(field) for field in result.stdout.split(b"\0")[:-1]]
    if result.returncode or not fields:
        message = result.stderr.decode(errors="replace").strip()
        if "fixedtime: " in message:
            raise UserError(message.rpartition("fixedtime: ")[2])
        raise UserError(f"{program} does not start with the helper: {message or result.returncode}")
    rows = zip(*[iter(fields)] * 5, strict=True)
    return [Target(state == "live", int(line), *names) for state, line, *names in rows]


def system_libraries() -> list[Path]:
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True).stdout
    return [
        Path(os.fsdecode(line.partition(b" => ")[2]))
        for line in listing.splitlines()
        if b"x86-64" in line
    ]


def candidates(
    target: Target, program: binaries.Binary, command: Sequence[str], env: Mapping[str, str]
) -> Iterator[Path]:
    """The files in which a target may appear later: a library, a plug-in or a child program."""
    if "/" in target.library:
        yield Path(target.library)
        return
    words = [word for argument in command for word in {argument, *argument.split()}]
    named = [binaries.which(word, env) or Path(word).absolute() for word in words]
    if not target.library:
        build_id = bytes.fromhex(target.build_id[: len(target.build_id) & ~1])
        for path in filter(binaries.is_elf, named + system_libraries()):
            if build_id in binaries.head(path, NOTES_WITHIN):
                yield path
        return
    folders = [*program.run_path, *map(Path, env.get("LD_LIBRARY_PATH", "").split(":"))]
    folders += [program.path.parent, *map(Path, env.get("PATH", "").split(":")), Path("/usr/sbin")]
    yield from (path for path in named if path.name == target.library)
    yield from (folder.absolute() / target.library for folder in folders)
    yield from (path for path in system_libraries() if path.name == target.library)


def missing(target: Target, program: Path) -> str:
    if "/" in target.library:
        return f"{target.library} is not a program or library that can be loaded; check the path"
    if target.library:
        return (
            f"no library or program named {target.library} was found; check the spelling "
            f'against "ldd {program}", or give its path'
        )
    return (
        f"the offset is from another build: neither {program} nor a library of the system has "
        "that build ID; find the function again, or name a plug-in as PATH:BUILD-ID+OFFSET"
    )


def check(
    policy: Path, command: Sequence[str], env: Mapping[str, str], need_budgets: bool
) -> list[Target]:
    """Returns the targets as they stand at the program's start, or raises UserError."""
    program = binaries.read(binaries.program_of(command, env))
    binaries.check_preloadable(program)
    env = {**env, "FIXEDTIME_DRY_RUN": "all" if need_budgets else "hooks"}
    targets = dry_run(program.path, env)

    proven = {target.text for target in targets if target.is_live}
    for target in targets:
        if target.text in proven:
            continue
        for path in filter(binaries.is_elf, candidates(target, program, command, env)):
            other = binaries.read(path)
            if other.is_program:
                binaries.check_preloadable(other)
                later = dry_run(path, env)
            else:
                later = dry_run(program.path, env, load=str(path))
            proven |= {each.text for each in later if each.is_live}
            if target.text in proven:
                break
        else:
            raise UserError(
                f"{policy}:{target.line}: cannot hook {target.text}: "
                + missing(target, program.path)
            )
    return targets
