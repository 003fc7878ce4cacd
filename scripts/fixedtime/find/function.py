# SPDX-License-Identifier: MIT
"""A traced function, and the hook line that names it."""

import functools
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

PYTHON, JAVA = "python", "java"
SYSTEM_FOLDERS = {
    f"{root}/{lib}" for root in ("", "/usr") for lib in ("lib", "lib64", "lib/x86_64-linux-gnu")
}


@dataclass(frozen=True, eq=False)
class Function:
    index: int
    library: str  # or the program's name, or PYTHON or JAVA
    symbol: str  # empty if stripped
    caller: int | None
    depth: int
    replies: bool
    calls: NDArray[np.float64]  # in each sample
    ns: NDArray[np.float64]
    raises: NDArray[np.float64]
    waits: bool = False  # for the next request
    reads: bool = False  # from a client
    is_hookable: bool = True
    is_standard: bool = False  # of Python's standard library
    is_coroutine: bool = False  # each resumption counts as a call, and no wait is timed
    path: str = ""  # if a hook must give it
    in_program: bool = True
    build_id: str = ""
    offset: int = 0

    @property
    def label(self) -> str:
        return (
            f"{self.library}:{self.symbol}" if self.symbol else f"{self.library}+{self.offset:#x}"
        )

    @property
    def hook(self) -> str | None:
        if self.symbol:
            return f"{self.path or self.library}:{self.symbol}" if self.is_hookable else None
        place = f"{self.path}:" if self.path else ""
        return f"{place}{self.build_id}+{self.offset:#x}" if self.build_id else None

    @property
    def can_hold_reply(self) -> bool:
        return self.library != JAVA and not self.is_coroutine

    @property
    def package(self) -> str:
        """Its library, or the top of the name of its Python module or its Java package."""
        if self.library == JAVA:
            return ".".join(self.symbol.partition("#")[0].split(".")[:-1][:3])
        if self.library == PYTHON:
            return self.symbol.partition(":")[0].partition(".")[0]
        return self.library


def needs_path(path: str, command: Sequence[str]) -> bool:
    """Whether "run" and "profile", which try each hook first, could not find it by its name."""
    folder, name = os.path.split(path)
    is_system = folder in SYSTEM_FOLDERS and name.startswith("lib")
    return not is_system and os.path.realpath(path) not in _named(tuple(command))


@functools.cache
def _named(command: tuple[str, ...]) -> set[str]:
    words = (word for argument in command for word in argument.split())
    return {os.path.realpath(shutil.which(word) or word) for word in words}
