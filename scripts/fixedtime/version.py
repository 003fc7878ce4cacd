# SPDX-License-Identifier: MIT
"""The version of this installation."""

from pathlib import Path


def version() -> str:
    return Path(__file__).with_name("VERSION").read_text().strip()
