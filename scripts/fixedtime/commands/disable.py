# SPDX-License-Identifier: MIT
"""Undo "enable": remove a service's drop-in, and restart it if it is running."""

import argparse

from fixedtime.service import dropin
from fixedtime.service.systemd import Service


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("unit", metavar="UNIT", help="the service, such as nginx")


def run(args: argparse.Namespace) -> int:
    dropin.check_root("disable")
    service = Service.show(args.unit)
    if dropin.read(service) is None:
        print(f"{service.name} has no drop-in of fixedtime's; nothing was changed")
        return 0
    dropin.install(service, None)
    print(f"removed {dropin.path_of(service)}")
    if service.is_running:
        service.restart()
        print(f"restarted {service.name}, which now runs unprotected")
    return 0
