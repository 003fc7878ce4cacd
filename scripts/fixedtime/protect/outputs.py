# SPDX-License-Identifier: MIT
"""The files that `protect` writes. One that exists is replaced only on request."""

import itertools
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replacing
from fixedtime.judge_options import check_writable


def check(paths: Mapping[str, str | None], force: bool) -> None:
    """Refuses before the long work. `paths` are by option."""
    owners: dict[str, str] = {}
    for option, name in paths.items():
        if name is None:
            continue
        check_writable(option, name)
        if (other := owners.setdefault(os.path.realpath(name), option)) != option:
            raise UserError(f"{other} and {option} are both {name}; give each a file of its own")
        if os.path.exists(name) and not os.path.isfile(name):
            raise UserError(f"{option} {name}: not a regular file; choose another path")
        if os.path.lexists(name) and not force:
            raise UserError(
                f"{name} exists; name another with {option}, or replace it with --force"
            )


class Writer:
    """Goes on after a failure, as on a full disk, so that one file's loss costs no other."""

    def __init__(self, force: bool) -> None:
        self.force = force
        self.written: list[str] = []
        self.has_failed = False

    def write(self, name: str, text: str, is_short: bool = False) -> str | None:
        """Returns the path written: another one, if a file of this name has appeared meanwhile.

        A short text that cannot be written is shown instead.
        """
        try:
            self.written.append(_write(Path(name), text, self.force))
        except UserError as error:
            self.has_failed = True
            shown = f". It would have held:\n\n{text}" if is_short else ""
            print(f"fixedtime: {error}{shown}", file=sys.stderr)
            return None
        return self.written[-1]


def _write(wanted: Path, text: str, force: bool) -> str:
    path, numbers = wanted, itertools.count(2)
    while True:
        try:
            with replacing(path, is_new=not force) as draft:
                draft.write_bytes(text.encode(errors="surrogateescape"))
            return str(path)
        except FileExistsError:
            print(f"fixedtime: {path} exists, and is kept", file=sys.stderr)
            path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
