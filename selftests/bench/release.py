# SPDX-License-Identifier: MIT
"""The latest release, which takes its turns beside the present code under its own budgets."""

import functools
from collections.abc import Mapping
from pathlib import Path

import pytest

from bench.sampling import Command, Setting, console, output
from harness import released

NAME = released.SECOND


@functools.cache
def libraries() -> Path | None:
    try:
        return Path(released.prefix(NAME), "lib")
    except pytest.skip.Exception as reason:
        console.print(f"Left out the release: {reason}")
        return None


def profiled(
    setting: Setting, sections: Mapping[str, str], command: Command, stop: Path | None = None
) -> Path:
    """A policy with the budgets that the release's own profiler gives `command`.

    For a server, `stop` gets the number of the process to which SIGTERM ends the profile.
    """
    policy = setting.policy(sections, f"{NAME}.ini")
    noted = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', stop] if stop else []
    profile = [released.prefix(NAME) / "bin/fixedtime", "profile", "--policy", policy]
    rate = [f"--rate={setting.asked_rate}"] if setting.asked_rate else []
    output([*noted, *profile, *rate, "--", *command], LD_LIBRARY_PATH=libraries())
    return policy
