# SPDX-License-Identifier: MIT
"""Writes files so that a kill or a full disk leaves the old one whole."""

import os
import stat
import tempfile
from pathlib import Path

from fixedtime.errors import UserError


def replace_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Follows a symbolic link, and keeps an existing file's owner and mode."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fixedtime-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                if target.exists():
                    old = target.stat()
                    mode = stat.S_IMODE(old.st_mode)
                    os.fchown(stream.fileno(), old.st_uid, old.st_gid)
                os.fchmod(stream.fileno(), mode)
                os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        raise UserError(f"{path}: cannot write it: {error.strerror}; it is unchanged") from error
