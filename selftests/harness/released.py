# SPDX-License-Identifier: MIT
"""The released versions, built from the repository's history."""

import fcntl
import functools
import os
import shutil
from pathlib import Path

import pytest

from harness.support import ROOT, run

COMMITS = FIRST, SECOND = "2927cc2", "9f45ef2"
CACHE = Path(os.environ.get("FIXEDTIME_CACHE", Path.home() / ".cache/fixedtime"))
# What a user's program and policy touch. The compiler's plugin would take minutes.
PARTS = ("core", "patch", "preload", "python")


@functools.cache
def source(commit=FIRST):
    """Its checkout, with build/ laid out like an installed prefix."""
    git = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT]
    if run(*git, "cat-file", "-e", f"{commit}^{{commit}}", status=None).returncode:
        pytest.skip(f"this copy of the source lacks the released commit {commit}")
    folder = CACHE / f"released-{commit}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            run(*git, "archive", "--output", folder / "source.tar", commit)
            run("tar", "-xf", "source.tar", cwd=folder)
            for fragment in [*folder.glob("lib/**/build.mk"), *folder.glob("examples/*/build.mk")]:
                if fragment.parent.name not in PARTS:
                    fragment.unlink()
            run(
                "make",
                "-s",
                "CFLAGS=-O1 -g",
                "WERROR=",
                cwd=folder,
                env={"MAKEFLAGS": ""},
                timeout=900,
            )
            (folder / ".complete").touch()
    return folder


def prefix(commit=FIRST):
    return source(commit) / "build"
