# SPDX-License-Identifier: MIT
"""The check that systemd makes before each start, inside the service's own sandbox.

Its dry runs execute the service's files. So nothing else in this package makes
one, and this never makes one as root: a unit that starts as root may hand over
to a user who can write those files.
"""

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fixedtime import launch, native, policy
from fixedtime.errors import UserError
from fixedtime.launch import binaries, runtimes
from fixedtime.service import upgrade

# With either of these the helper pads nothing.
SWITCHES = ("FIXEDTIME_DRY_RUN", "FIXEDTIME_PROFILE")
OLD_DROP_IN = f'this unit has a drop-in of an earlier version; run "{upgrade.MEND}"'


def is_of_an_old_drop_in(env: Mapping[str, str]) -> bool:
    """Those name the runtimes, but not the files with which the helper starts their hooks."""
    names = filter(None, env.get("FIXEDTIME_RUNTIMES", "").split(","))
    return any(f"FIXEDTIME_{name.upper()}" not in env for name in names)


def lost_variable(policy_path: Path, env: Mapping[str, str]) -> str | None:
    if env.get("FIXEDTIME_POLICY") != str(policy_path):
        return "FIXEDTIME_POLICY"
    if switch := next((name for name in SWITCHES if name in env), None):
        return switch
    if str(native.library_path(launch.HELPER)) in re.split("[ :]", env.get("LD_PRELOAD", "")):
        return None
    return "LD_PRELOAD"


def check_program(command: Sequence[str], env: Mapping[str, str]) -> None:
    """Only reads it."""
    binaries.check_preloadable(binaries.read(binaries.program_of(command, env)))


def files_needed(hooks: Sequence[str], command: Sequence[str], env: Mapping[str, str]) -> set[str]:
    lists = " ".join(env.get(name, "") for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"))
    names = [*command, *re.split("[ :]", lists), *(hook.rpartition(":")[0] for hook in hooks)]
    program = binaries.read(binaries.program_of(command, env))
    names += map(str, [program.path, *program.run_path])
    return {name for name in names if os.path.isdir(name) or binaries.is_elf(Path(name))}


def leave_root(needed: set[str]) -> str | None:
    """Becomes nobody for good. Returns why no dry run can follow, if so."""
    try:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)
    except (KeyError, OSError):
        return "this unit cannot change to the user nobody"
    for name in sorted(needed):
        is_run = os.path.exists(name) and os.stat(name).st_mode & 0o100
        if not os.access(name, os.R_OK | (os.X_OK if is_run else 0)):
            return f"the user nobody has no access to {name}"
    return None


def run(policy_path: Path, command: Sequence[str]) -> str | None:
    """Raises UserError if the service would not be protected. Returns why no hook was tried."""
    env = launch.inherited()
    sections = policy.load(policy_path).values()
    hooks = [hook for section in sections for hook in section.hooks + section.presets]
    if is_of_an_old_drop_in(env):
        raise UserError(OLD_DROP_IN)
    if name := lost_variable(policy_path, env):
        raise UserError(
            f"the service would run without the policy, as its unit changes {name} after the "
            "drop-in has set it up; see EnvironmentFile=, UnsetEnvironment= and later drop-ins, "
            'or run "fixedtime enable" again'
        )
    check_program(command, env)
    if 0 in os.getresuid():
        if any(hook.startswith(runtimes.PREFIXES) for hook in hooks):
            return "the unit starts as root, and trying a python: or java: hook runs its code"
        if reason := leave_root({str(policy_path), *files_needed(hooks, command, env)}):
            return reason
    launch.environment(policy_path, command, base=env)
    return None
