# SPDX-License-Identifier: MIT
"""Paths and process helpers that the tests share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PROGRAMS = BUILD / "selftests"
FIXEDTIME = BUILD / "bin/fixedtime"


def run(*command, env=None, status=0, timeout=120, **options):
    """Runs a command with `env` added, and checks its exit status unless that is None."""
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status in (
        None,
        result.returncode,
    ), f"{command} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def fixedtime(*arguments, **options):
    return run(FIXEDTIME, *arguments, **options)


def write_policy(folder, text, name="policy.ini"):
    path = folder / name
    path.write_text(text)
    path.chmod(0o644)
    return path
