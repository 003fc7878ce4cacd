# SPDX-License-Identifier: MIT
"""The environment in which a command runs protected, and the checks that it will."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fixedtime import native, policy
from fixedtime.errors import UserError
from fixedtime.launch import binaries, preflight, runtimes

HELPER = "libfixedtime-preload.so"

# Inherited from an outer fixedtime, each of these would switch protection off.
INTERNAL = tuple(
    f"FIXEDTIME_{name}" for name in ("DRY_RUN", "PROFILE", "RUNTIME", "MAIN", "PYTHON", "JAVA")
)
# Tells the helper that the hooks have had their trial. "run" gives its own process ID instead.
TRIED = {"FIXEDTIME_MAIN": "0"}


def inherited() -> dict[str, str]:
    """The caller's environment, without the LC_CTYPE that Python sets in the C locale."""
    env = dict(os.environ)
    try:
        initial = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return env
    env.pop("LC_CTYPE", None)
    for entry in initial:
        if entry.startswith(b"LC_CTYPE="):
            env["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return env


def with_helper(preloads: str) -> str:
    """Last in the list: the helper replaces no symbol, and some libraries insist on being first."""
    helper = native.library_path(HELPER)
    if re.search(r"[\s:$]", str(helper)):
        raise UserError(
            f'LD_PRELOAD cannot name "{helper}"; install fixedtime under a path with no space, '
            "colon or dollar sign"
        )
    others = [name for name in re.split("[ :]", preloads) if name and Path(name).name != HELPER]
    return ":".join([*others, str(helper)])


def variables(
    policy_path: str | Path, base: Mapping[str, str], need_budgets: bool = True
) -> dict[str, str]:
    """`base`, and what protects a program under the policy. Executes nothing."""
    sections = policy.load(policy_path, need_budgets).values()
    env = {name: value for name, value in base.items() if not name.startswith(INTERNAL)}
    env["FIXEDTIME_POLICY"] = str(Path(policy_path).absolute())
    if any(section.hooks or section.presets for section in sections):
        env["LD_PRELOAD"] = with_helper(env.get("LD_PRELOAD", ""))
    return env | runtimes.variables(sections)


def environment(
    policy_path: str | Path,
    command: Sequence[str],
    need_budgets: bool = True,
    base: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The whole environment for `command`: `base` or the caller's, and what protects it.

    Raises UserError unless every hook of the policy can be placed.
    """
    if not command:
        raise UserError("no command given; put it after --")
    env = variables(policy_path, inherited() if base is None else base, need_budgets)
    sections = policy.load(policy_path, need_budgets).values()
    path = Path(env["FIXEDTIME_POLICY"])
    if not any(section.hooks or section.presets for section in sections):
        binaries.check_unprivileged(binaries.program_of(command, env))
        return env
    preflight.check(path, command, env, need_budgets)
    runtimes.check(binaries.program_of(command, env), command, env, need_budgets)
    return env | TRIED
