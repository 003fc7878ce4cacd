# SPDX-License-Identifier: MIT
"""What an executable file is, and whether the dynamic loader will preload the helper into it."""

import contextlib
import ctypes
import functools
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fixedtime import native
from fixedtime.errors import UserError

SHEBANG_SIZE = 256
# A program is judged for a user who owns nothing, since root prepares a service for any user.
STRANGER = -1
DF_1_PIE = 0x08000000
USE_THE_API = "call libfixedtime from its source instead"


@dataclass(frozen=True)
class Binary:
    path: Path
    is_program: bool
    is_go: bool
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
            tags = [tag for each in elf.iter_segments("PT_DYNAMIC") for tag in each.iter_tags()]
            flags = sum(tag["d_val"] for tag in tags if tag["d_tag"] == "DT_FLAGS_1")
            run_path = ":".join(getattr(t, "runpath", getattr(t, "rpath", "")) for t in tags)
            run_path = run_path.replace("${ORIGIN}", "$ORIGIN")
            run_path = run_path.replace("$ORIGIN", str(path.resolve().parent))
            return Binary(
                path,
                is_program=elf["e_type"] == "ET_EXEC" or bool(flags & DF_1_PIE),
                is_go=any(s.name in (".go.buildinfo", ".gopclntab") for s in elf.iter_sections()),
                run_path=[Path(folder) for folder in run_path.split(":") if folder],
            )
    except (ELFError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} is neither a valid ELF file nor a script with a #! line ({error})"
        ) from error


def which(name: str, env: Mapping[str, str]) -> Path | None:
    found = shutil.which(name, path=env.get("PATH", os.defpath))
    return Path(found).absolute() if found else None


@functools.cache
def _judge() -> ctypes.CDLL:
    """The helper's own code: see lib/preload/program.h."""
    library = ctypes.CDLL(str(native.library_path("libfixedtime-program.so")))
    for name in "resolve", "format_obstacle", "privilege_obstacle":
        getattr(library, f"ft_program_{name}").restype = ctypes.c_char_p
    return library


def program_of(command: Sequence[str], env: Mapping[str, str]) -> Path:
    """The ELF file that the kernel starts for a command, behind any #! lines."""
    path = which(command[0], env)
    if not path:
        if os.path.isfile(command[0]) and "/" in command[0]:
            raise UserError(f"{command[0]} is not executable; run chmod +x on it")
        raise UserError(f"{command[0]}: no such command; check its name and PATH")
    name, interpreter = os.fsencode(path), ctypes.create_string_buffer(SHEBANG_SIZE)
    if not (found := _judge().ft_program_resolve(name, interpreter)):
        raise UserError(
            f"{path}: its #! line leads to {os.fsdecode(interpreter.value)!r}, which is no "
            "program that the kernel can start; name one there"
        )
    return Path(os.fsdecode(found)).absolute()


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
    if obstacle := _judge().ft_program_privilege_obstacle(os.fsencode(path), STRANGER, STRANGER):
        raise UserError(f"{path} {obstacle.decode()}")


def check_preloadable(binary: Binary) -> None:
    check_unprivileged(binary.path)
    if binary.is_go:
        raise UserError(
            f"{binary.path} is a Go program, which moves its stacks and cannot be hooked; "
            f"{USE_THE_API}"
        )
    if obstacle := _judge().ft_program_format_obstacle(os.fsencode(binary.path)):
        raise UserError(f"{binary.path} {obstacle.decode()}, or {USE_THE_API}")
