# SPDX-License-Identifier: MIT
"""Decides whether the running processes of a service are all protected."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fixedtime import native, policy
from fixedtime.system import pages, processes


@dataclass(frozen=True)
class Worker:
    pid: int
    program: str
    policy: str | None  # None if the helper is not loaded
    level: str
    hooks: dict[str, str]  # each target's state
    sections: frozenset[str] = frozenset()  # those that list a hook

    def describe(self) -> str:
        pending = [target for target, state in self.hooks.items() if state != "live"]
        live = f"{len(self.hooks) - len(pending)} of {len(self.hooks)} hooks live"
        return f"  {self.pid} {self.program}: {live}, level {self.level}" + "".join(
            f"\n    pending: {target}" for target in pending
        )


def inspect(pids: list[int]) -> list[Worker]:
    found = []
    for pid in pids:
        process = processes.read(pid)
        try:
            # After the read, so that a process which has exited is not taken for unprotected.
            program = Path(os.readlink(f"/proc/{pid}/exe")).name
        except (FileNotFoundError, ProcessLookupError):
            continue
        if process:
            hooks = {hook.target: hook.state for each in process.intervals for hook in each.hooks}
            sections = frozenset(each.name for each in process.intervals if each.hooks)
            level = process.level or "unknown"
            found.append(Worker(pid, program, process.policy, level, hooks, sections))
        elif program not in ("systemd", "systemd-executor"):  # (sd-pam), or not yet executed
            found.append(Worker(pid, program, None, "none", {}))
    return found


def unlisted(workers: list[Worker], policy_path: Path) -> Iterator[str]:
    """The lines of the policy that no process has so much as heard of."""
    targets = {target for worker in workers for target in worker.hooks}
    for section in policy.load(policy_path).values():
        for hook in section.hooks:
            if native.decode(hook.encode()[: pages.HookRecord.target.size - 1]) not in targets:
                yield hook
        if not any(section.name in worker.sections for worker in workers):
            yield from section.presets


def problem(workers: list[Worker], policy_path: Path, allow_pending: bool) -> str | None:
    """A hook that is pending in one process only is no gap: its library is not loaded there."""
    if not workers:
        return 'it has no running process; see "journalctl -u" for it'
    for worker in workers:
        if worker.policy != native.decode(os.fsencode(policy_path)) or worker.level == "profiling":
            return (
                f"process {worker.pid} ({worker.program}) runs without the policy; see whether "
                "EnvironmentFile= or a start script resets LD_PRELOAD or FIXEDTIME_POLICY"
            )
    for hook in unlisted(workers, policy_path):
        return f"{hook} has not started in any process; see whether the unit resets the environment"
    for target in [] if allow_pending else [each for worker in workers for each in worker.hooks]:
        if all(worker.hooks.get(target) != "live" for worker in workers):
            return (
                f"{target} is not live in any process; check that the service uses it, or pass "
                "--allow-pending if it is loaded on demand"
            )
    return None
