# SPDX-License-Identifier: MIT
"""Protect a systemd service, and confirm that its hooks are live.

Has systemd try the hooks inside the unit, writes a drop-in, restarts the
service, and looks at each of its processes. If one is unprotected or a hook is
not live, the service is put back as it was.

examples:
  fixedtime enable nginx --policy /etc/fixedtime/nginx.ini
  fixedtime enable --upgrade
"""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from fixedtime import launch, native, policy
from fixedtime.errors import UserError
from fixedtime.service import dropin, sandbox, start_check, systemd, upgrade, workers
from fixedtime.service.dropin import DropIn
from fixedtime.service.sandbox import Room
from fixedtime.service.systemd import Service
from fixedtime.units import parse_time

SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SETTLE_SECONDS = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("unit", nargs="?", metavar="UNIT", help="the service, such as nginx")
    what.add_argument(
        "--upgrade",
        action="store_true",
        help="rewrite the drop-ins of an earlier version, and restart nothing",
    )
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
    parser.add_argument(
        "--no-start-check",
        action="store_true",
        help="leave out the check before each start, for a sandbox in which it cannot run",
    )


def plan(service: Service, policy_path: Path, previous: bytes | None, room: Room) -> DropIn:
    """Makes the checks that execute nothing: this is root, and the files may be anyone's."""
    if service["LoadState"] != "loaded":
        raise UserError(
            f"{service.name} is {service['LoadState'].replace('-', ' ')}; "
            'see "systemctl list-unit-files --type=service"'
        )
    sections = policy.load(policy_path).values()
    if not any(section.hooks + section.presets for section in sections):
        raise UserError(f"{policy_path} has no hook or preset, so it would protect nothing")
    needs = sandbox.needs_of(sections)
    sandbox.check(service, [policy_path, native.library_path(launch.HELPER)], needs)
    base = {"PATH": SERVICE_PATH} | service.environment
    start_check.check_program(service.command, base)
    env = launch.variables(policy_path, base)
    # What an earlier drop-in set is part of the base, and must be set again.
    ours = dropin.variables(previous or b"")
    added = {name: value for name, value in env.items() if base.get(name) != value or name in ours}
    checks = {
        Room.FULL: dropin.full_check(service, policy_path),
        Room.LIGHT: dropin.LIGHT_CHECK,
    }
    return DropIn(added, sandbox.access(service, needs), checks.get(room))


def prepare(service: Service, policy_path: Path, previous: bytes | None) -> bytes:
    """The text that "enable" would write, given no option."""
    return plan(service, policy_path, previous, sandbox.room_for_check(service)).text()


def try_out(service: Service, planned: DropIn) -> None:
    """Runs the check while the service still serves, so that a refusal costs it nothing."""
    since = time.time()
    with dropin.on_trial(service, planned):
        try:
            systemd.systemctl("reload", "--", service.name)
        except UserError as error:
            cause = systemd.refusal(service.name, since) or (
                'the check before its start fails; see "journalctl -u" for it, and pass '
                "--no-start-check if its sandbox is the cause"
            )
            raise UserError(f"{service.name}: {cause}; nothing was changed") from error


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


def upgrade_all() -> int:
    """One drop-in that cannot be written does not hold up the others."""
    paths, status = upgrade.outdated(), 0
    for path in paths:
        try:
            upgrade.rewrite(path)
            print(f"rewrote {path}")
        except (UserError, OSError) as error:
            print(f"fixedtime: {error}", file=sys.stderr)
            status = 2
    if not paths:
        print("every drop-in is up to date")
    elif systemd.is_running():
        systemd.systemctl("daemon-reload")
    return status


def run(args: argparse.Namespace) -> int:
    seconds = parse_time(args.timeout, "--timeout") / 1e9
    dropin.check_root("enable")
    if args.upgrade:
        return upgrade_all()
    service = Service.show(args.unit)
    policy_path = Path(os.path.abspath(args.policy))
    # A roll-back restarts the service, which an outdated drop-in would not let start.
    if upgrade.is_outdated(dropin.read(service) or b""):
        upgrade.rewrite(dropin.path_of(service))
        print(f"rewrote {dropin.path_of(service)}, which was of an earlier version")
        systemd.systemctl("daemon-reload")
        service = Service.show(args.unit)
    previous = dropin.read(service)
    room = Room.NONE if args.no_start_check else sandbox.room_for_check(service)
    planned = plan(service, policy_path, previous, room)

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if planned.check and service["ActiveState"] == "active":
        try_out(service, planned)
    since = time.time()
    try:
        dropin.install(service, planned.text())
        print(f"wrote {dropin.path_of(service)}; restarting {service.name}", flush=True)
        service.restart()
        report = confirm(service.name, policy_path, seconds, args.allow_pending)
    except (UserError, OSError, KeyboardInterrupt) as error:
        cause = str(error) or "interrupted"
        if logged := systemd.refusal(service.name, since):
            cause += f"; its journal says: {logged}"
        raise UserError(f"{service.name}: {cause}; {roll_back(service, previous)}") from error
    if room != Room.FULL:
        report.append(
            f"later starts get {'a light' if planned.check else 'no'} check in this unit; "
            'look at "fixedtime status" after changing or upgrading it'
        )
    print(*report, f"{service.name} is protected", sep="\n")
    return 0
