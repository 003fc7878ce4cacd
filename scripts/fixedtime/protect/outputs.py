# SPDX-License-Identifier: MIT
"""The files that `protect` writes. One that exists is replaced only on request."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replace_file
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


def write(name: str, text: str, force: bool) -> str:
    """Returns the path written: another one, if a file of this name has appeared meanwhile."""
    if not force:
        try:
            Path(name).touch(0o644, exist_ok=False)
        except FileExistsError:
            path = Path(name)
            descriptor, other = tempfile.mkstemp(path.suffix, f"{path.stem}-", path.parent)
            os.fchmod(descriptor, 0o644)
            os.close(descriptor)
            print(f"fixedtime: {name} has appeared meanwhile, and is kept", file=sys.stderr)
            name = other
    replace_file(Path(name), text.encode())
    return name
