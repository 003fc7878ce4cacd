# SPDX-License-Identifier: MIT
"""Protect a systemd service, and confirm that its hooks are live.

Makes the checks of "run", writes a drop-in, restarts the service, and looks at
each of its processes. If one is unprotected or a hook is not live, the service
is put back as it was.

example:
  fixedtime enable nginx --policy /etc/fixedtime/nginx.ini
"""

import argparse
import multiprocessing
import os
import pwd
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fixedtime import launch, native, policy
from fixedtime.errors import UserError
from fixedtime.service import dropin, systemd, workers
from fixedtime.service.systemd import Service
from fixedtime.units import parse_time

SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SETTLE_SECONDS = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("unit", metavar="UNIT", help="the service, such as nginx")
    parser.add_argument(
        "--policy",
        type=Path,
        default=Path("/etc/fixedtime/policy.ini"),
        metavar="FILE",
        help="the policy, which the service reads in place (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        default="10s",
        metavar="TIME",
        help="how long the hooks may take to go live (default: %(default)s)",
    )
    parser.add_argument(
        "--allow-pending",
        action="store_true",
        help="accept a hook whose library the service loads only when it is needed",
    )


def become(user: str) -> None:
    """For good. A user that exists only while its service runs is stood in for by nobody."""
    if os.geteuid():
        return
    try:
        account = pwd.getpwuid(int(user)) if user.isdigit() else pwd.getpwnam(user or "root")
    except KeyError:
        account = pwd.getpwnam("nobody")
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)


def prepare(service: Service, policy_path: Path, previous: bytes | None) -> bytes:
    """Makes every check that needs no restart, and returns the drop-in."""
    if service["LoadState"] != "loaded":
        raise UserError(
            f"{service.name} is {service['LoadState'].replace('-', ' ')}; "
            'see "systemctl list-unit-files --type=service"'
        )
    sections = policy.load(policy_path).values()
    if not any(section.hooks + section.presets for section in sections):
        raise UserError(f"{policy_path} has no hook or preset, so it would protect nothing")
    needs = dropin.needs_of(sections)
    dropin.check_sandbox(service, [policy_path, native.library_path(launch.HELPER)], needs)
    base = {"PATH": SERVICE_PATH} | service.environment
    # The dry runs execute the service's own files, so they get no more than its user has.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, become, (service["User"],)) as child:
        env = child.submit(launch.environment, policy_path, service.command, base=base).result()
    # What an earlier drop-in set is part of the base, and must be set again.
    ours = dropin.variables(previous or b"")
    added = {name: value for name, value in env.items() if base.get(name) != value or name in ours}
    return dropin.render(service, added, policy_path, needs)


def confirm(name: str, policy_path: Path, seconds: float, allow_pending: bool) -> list[str]:
    """Waits for the same protected processes to be seen twice: workers start after their master."""
    deadline = time.monotonic() + seconds
    before = None
    while True:
        service = Service.show(name)
        seen = workers.inspect(service.pids())
        problem = workers.problem(seen, policy_path, allow_pending)
        pids = None if problem else [worker.pid for worker in seen]
        if pids and pids == before:
            return [worker.describe() for worker in seen]
        if problem and (time.monotonic() > deadline or not service.is_running):
            raise UserError(problem)
        if pids and before and time.monotonic() > deadline:
            return [worker.describe() for worker in seen]  # it forks all the time
        before = pids
        time.sleep(SETTLE_SECONDS)


def roll_back(service: Service, previous: bytes | None) -> str:
    """`service` is the state from before. Returns how it went."""
    try:
        dropin.install(service, previous)
        if service.is_running:
            Service.show(service.name).restart()
        else:
            systemd.systemctl("stop", "--", service.name)
    except (UserError, OSError) as error:
        return f"rolling back failed too, so look at {dropin.path_of(service)}: {error}"
    return f"rolled back: {service.name} is as it was"


def run(args: argparse.Namespace) -> int:
    seconds = parse_time(args.timeout, "--timeout") / 1e9
    dropin.check_root("enable")
    service = Service.show(args.unit)
    policy_path = Path(os.path.abspath(args.policy))
    previous = dropin.read(service)
    content = prepare(service, policy_path, previous)

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        dropin.install(service, content)
        print(f"wrote {dropin.path_of(service)}; restarting {service.name}", flush=True)
        service.restart()
        report = confirm(service.name, policy_path, seconds, args.allow_pending)
    except (UserError, OSError, KeyboardInterrupt) as error:
        cause = str(error) or "interrupted"
        raise UserError(f"{service.name}: {cause}; {roll_back(service, previous)}") from error
    print(*report, f"{service.name} is protected", sep="\n")
    return 0
