# SPDX-License-Identifier: MIT
"""A copy of the product that every user can read, wherever the checkout lies."""

import shutil
import tempfile
from pathlib import Path

import pytest

from harness.hooking import CALLER, SUBJECT
from harness.support import BUILD


@pytest.fixture(scope="session")
def public_prefix():
    with tempfile.TemporaryDirectory() as name:
        prefix = Path(name)
        prefix.chmod(0o755)
        for folder in ("bin", "lib", "share/java"):
            shutil.copytree(BUILD / folder, prefix / folder)
        for path in (CALLER, SUBJECT):
            shutil.copy(path, prefix / "bin")
        yield prefix


@pytest.fixture
def public(public_prefix):
    """An empty folder that every user can read."""
    folder = Path(tempfile.mkdtemp(dir=public_prefix))
    folder.chmod(0o755)
    return folder
