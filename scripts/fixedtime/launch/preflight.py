# SPDX-License-Identifier: MIT
"""Tries every hook before the program starts, so that a mistake is told early.

The helper itself does the placing, in a dry run that lib/preload/main.c
describes, so this check cannot disagree with the real start. It does not
guess what a launcher will do: the helper decides that as it happens.
"""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.launch import binaries

DRY_RUN_SECONDS = 60
NOTES_WITHIN = 16384  # linkers put the build ID in the first page


class StartError(UserError):
    """The program did not get as far as the hooks."""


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
        raise StartError(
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
    if result.returncode or not result.stdout.endswith(b"end"):
        message = result.stderr.decode(errors="replace").strip()
        if "fixedtime: " in message:
            raise UserError(message.rpartition("fixedtime: ")[2])
        raise StartError(
            f"{program} does not start with the helper: {message or result.returncode}"
        )
    rows = zip(*[iter(fields)] * 5, strict=True)
    return [Target(state == "live", int(line), *names) for state, line, *names in rows]


def system_libraries() -> list[Path]:
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True).stdout
    return [
        Path(os.fsdecode(line.partition(b" => ")[2]))
        for line in listing.splitlines()
        if b"x86-64" in line
    ]


def named_files(command: Sequence[str], env: Mapping[str, str]) -> list[Path]:
    """Whatever files and folders the words of a command happen to name."""
    words = [word for whole in command for word in (whole, *re.split(r"[\s=:;&|'\"]+", whole))]
    paths = [binaries.which(word, env) or Path(word).absolute() for word in words if word]
    return list(filter(os.path.exists, dict.fromkeys(paths)))


def candidates(
    target: Target, programs: Sequence[binaries.Binary], named: list[Path], env: Mapping[str, str]
) -> Iterator[Path]:
    """The files in which a target may appear later: a library, a plug-in or a child program."""
    if "/" in target.library:
        yield Path(target.library)
        return
    if not target.library:
        build_id = bytes.fromhex(target.build_id[: len(target.build_id) & ~1])
        for path in filter(binaries.is_elf, named + system_libraries()):
            if build_id in binaries.head(path, NOTES_WITHIN):
                yield path
        return
    folders = [folder for each in programs for folder in (*each.run_path, each.path.parent)]
    folders += map(Path, f"{env.get('LD_LIBRARY_PATH', '')}:{env.get('PATH', '')}".split(":"))
    folders += [*filter(Path.is_dir, named), Path("/usr/sbin")]
    yield from (path for path in named if path.name == target.library)
    # Behind its links, since the program need not load it under this name.
    found = [folder / target.library for folder in folders]
    found += (path for path in system_libraries() if path.name == target.library)
    yield from dict.fromkeys(path.resolve() for path in filter(binaries.is_elf, found))


def programs_among(named: list[Path]) -> Iterator[binaries.Binary]:
    for path in filter(binaries.is_elf, named):
        with contextlib.suppress(UserError):
            binary = binaries.read(path)
            binaries.check_preloadable(binary)
            if binary.is_program:
                yield binary


def may_try(binary: binaries.Binary) -> bool:
    """A launcher may give up root first, and even a dry run executes a file's IFUNC resolvers."""
    return os.geteuid() != 0 or all(map(binaries.is_trusted, [binary.path, *binary.run_path]))


def live_texts(targets: list[Target]) -> set[str]:
    return {target.text for target in targets if target.is_live}


def prove(
    target: Target, program: binaries.Binary, named: list[Path], env: Mapping[str, str]
) -> set[str]:
    """The hooks that are live in the first file that has `target`; none if no file has it."""
    others = [each for each in programs_among(named) if each.path != program.path]
    files = candidates(target, [program, *others], named, env)
    for binary in map(binaries.read, filter(binaries.is_elf, files)):
        if binary.is_program:
            binaries.check_preloadable(binary)
        if not may_try(binary):
            return {target.text}
        if binary.is_program:
            live = live_texts(dry_run(binary.path, env))
        else:
            live = live_texts(dry_run(program.path, env, load=str(binary.path)))
        if target.text in live:
            return live
    for binary in others:
        if not may_try(binary):
            return {target.text}
        with contextlib.suppress(StartError):
            if target.text in (live := live_texts(dry_run(binary.path, env))):
                return live
    return set()


def missing(target: Target, program: Path) -> str:
    if "/" in target.library:
        return f"{target.library} is not a program or library that can be loaded; check the path"
    if target.library:
        return (
            f"no library or program named {target.library} was found; check the spelling "
            f'against "ldd {program}", name the file behind a link, or give its path'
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

    proven = live_texts(targets)
    for target in targets:
        if target.text not in proven:
            proven |= prove(target, program, named_files(command, env), env)
        if target.text not in proven:
            raise UserError(
                f"{policy}:{target.line}: cannot hook {target.text}: "
                + missing(target, program.path)
            )
    return targets
