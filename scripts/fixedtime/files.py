# SPDX-License-Identifier: MIT
"""Writes files so that a kill or a full disk leaves the old one whole."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fixedtime.errors import UserError


def replace_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Follows a symbolic link, and keeps an existing file's owner and mode."""
    with replacing(path, mode) as draft:
        draft.write_bytes(content)


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o644, is_new: bool = False) -> Iterator[Path]:
    """Yields a draft, which then takes the file's place. If `is_new`, may raise FileExistsError."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fixedtime-") as folder:
            draft = Path(folder, f"draft{path.suffix}")
            yield draft
            with draft.open("rb") as stream:
                if target.exists():
                    old = target.stat()
                    mode = stat.S_IMODE(old.st_mode)
                    os.fchown(stream.fileno(), old.st_uid, old.st_gid)
                os.fchmod(stream.fileno(), mode)
                os.fsync(stream.fileno())
            if is_new:
                target.touch(exist_ok=False)
            draft.replace(target)
    except FileExistsError:
        raise
    except OSError as error:
        state = "it is unchanged" if target.exists() else "nothing is left there"
        raise UserError(f"{path}: cannot write it: {error.strerror}; {state}") from error
