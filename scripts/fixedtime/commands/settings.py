# SPDX-License-Identifier: MIT
"""Show or change the module's settings.

A change lasts until the module is unloaded. To keep it, write
"options fixedtime NAME=VALUE" in /etc/modprobe.d/fixedtime.conf.
Needs the module, and root.
"""

import argparse
import dataclasses
import json

from fixedtime.errors import UserError
from fixedtime.system import admin


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("changes", nargs="*", metavar="NAME=VALUE", help="a setting to change")
    parser.add_argument("--json", action="store_true", help="print the settings as JSON")


def parse_change(text: str, known: dict[str, admin.Setting]) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if name not in known:
        raise UserError(f'there is no setting "{name}"; choose one of: {", ".join(known)}')
    setting = known[name]
    number = int(value) if value.isdecimal() and len(value) <= 20 else -1
    if not setting.min <= number <= setting.max:
        raise UserError(
            f'{name} cannot be "{value}"; '
            f"write {name}=N, with a whole number from {setting.min} to {setting.max}"
        )
    return name, number


def run(args: argparse.Namespace) -> int:
    with admin.Connection() as connection:
        known = connection.settings()
        # All are checked first, so that a mistake in one changes nothing.
        for name, value in [parse_change(text, known) for text in args.changes]:
            connection.set(name, value)
        settings = connection.settings()

    if args.json:
        print(json.dumps({name: dataclasses.asdict(each) for name, each in settings.items()}))
        return 0
    width = max(map(len, settings))
    for each in settings.values():
        print(f"{each.name:<{width}}  {each.value:>8}  {each.help}")
    return 0
