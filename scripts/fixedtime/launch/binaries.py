# SPDX-License-Identifier: MIT
"""What an executable file is, and whether the dynamic loader will preload the helper into it."""

import contextlib
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fixedtime.errors import UserError

MAX_INTERPRETERS = 5  # the kernel's own limit
DF_1_PIE = 0x08000000
USE_THE_API = "call libfixedtime from its source instead"


@dataclass(frozen=True)
class Binary:
    path: Path
    is_x86_64: bool
    is_program: bool
    is_go: bool
    loader: str | None
    run_path: list[Path]


def head(path: Path, size: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


def is_elf(path: Path) -> bool:
    try:
        return path.is_file() and head(path, 4) == b"\x7fELF"
    except OSError:
        return False


def read(path: Path) -> Binary:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            loaders = [segment.get_interp_name() for segment in elf.iter_segments("PT_INTERP")]
            tags = [tag for each in elf.iter_segments("PT_DYNAMIC") for tag in each.iter_tags()]
            flags = sum(tag["d_val"] for tag in tags if tag["d_tag"] == "DT_FLAGS_1")
            run_path = ":".join(getattr(t, "runpath", getattr(t, "rpath", "")) for t in tags)
            run_path = run_path.replace("${ORIGIN}", "$ORIGIN")
            run_path = run_path.replace("$ORIGIN", str(path.resolve().parent))
            return Binary(
                path,
                is_x86_64=elf.elfclass == 64 and elf["e_machine"] == "EM_X86_64",
                is_program=elf["e_type"] == "ET_EXEC" or bool(flags & DF_1_PIE),
                is_go=any(s.name in (".go.buildinfo", ".gopclntab") for s in elf.iter_sections()),
                loader=next(iter(loaders), None),
                run_path=[Path(folder) for folder in run_path.split(":") if folder],
            )
    except (ELFError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} is neither a valid ELF file nor a script with a #! line ({error})"
        ) from error


def which(name: str, env: Mapping[str, str]) -> Path | None:
    found = shutil.which(name, path=env.get("PATH", os.defpath))
    return Path(found).absolute() if found else None


def program_of(command: Sequence[str], env: Mapping[str, str], depth: int = 0) -> Path:
    """The ELF file that the kernel starts for a command, behind any #! lines."""
    path = which(command[0], env)
    if not path:
        if os.path.isfile(command[0]) and "/" in command[0]:
            raise UserError(f"{command[0]} is not executable; run chmod +x on it")
        raise UserError(f"{command[0]}: no such command; check its name and PATH")
    if depth > MAX_INTERPRETERS:
        raise UserError(f"{path}: its #! lines go too deep; name the program itself")
    first_line = head(path, 256).split(b"\n")[0]
    if first_line.startswith(b"#!") and (interpreter := os.fsdecode(first_line[2:]).split()):
        return program_of(interpreter, env, depth + 1)
    return path


def is_trusted(path: Path) -> bool:
    """Whether only root and the caller can change what lies at the path."""
    for each in {path, *path.parents, path.resolve(), *path.resolve().parents}:
        with contextlib.suppress(FileNotFoundError):
            status = each.stat()
            is_shared = status.st_mode & stat.S_IWOTH or (
                status.st_mode & stat.S_IWGRP and status.st_gid not in (0, os.getegid())
            )
            if status.st_uid not in (0, os.geteuid()) or (
                is_shared and not status.st_mode & stat.S_ISVTX
            ):
                return False
    return True


def check_unprivileged(path: Path) -> None:
    mode = path.stat().st_mode
    try:
        has_capabilities = bool(os.getxattr(path, "security.capability"))
    except OSError:
        has_capabilities = False
    if mode & (stat.S_ISUID | stat.S_ISGID) or has_capabilities:
        kind = "has file capabilities" if has_capabilities else "is setuid or setgid"
        raise UserError(
            f"{path} {kind}, so it ignores LD_PRELOAD and FIXEDTIME_POLICY; "
            "run a copy without the privilege, as the user that it needs"
        )


def check_preloadable(binary: Binary) -> None:
    check_unprivileged(binary.path)
    if not binary.is_x86_64:
        raise UserError(f"{binary.path} is not an x86-64 program; only those can be hooked")
    if binary.is_go:
        raise UserError(
            f"{binary.path} is a Go program, which moves its stacks and cannot be hooked; "
            f"{USE_THE_API}"
        )
    if not binary.loader:
        raise UserError(
            f"{binary.path} is statically linked, so it ignores LD_PRELOAD; "
            f"use a dynamically linked build, or {USE_THE_API}"
        )
    if Path(binary.loader).name != "ld-linux-x86-64.so.2":
        raise UserError(
            f"{binary.path} is loaded by {binary.loader}, and hooks need glibc; use a glibc build"
        )
