# SPDX-License-Identifier: MIT
"""Prints what the fixedtime package on PYTHONPATH offers, one fact on each line.

With --own, names that a module merely imports are left out.
"""

import argparse
import importlib
import inspect
import sys

from fixedtime import cli

PUBLIC_MODULES = ("", ".cli", ".judge", ".native", ".plot", ".timings")


def options(parser, command):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield f"{command} {name}"
                yield from options(subparser, f"{command} {name}")
            continue
        for option in action.option_strings or [action.dest]:
            yield f"{command} {option}"
            yield from (f"{command} {option} {choice}" for choice in action.choices or ())


def members(owner, path):
    for name in getattr(owner, "__all__", vars(owner)):
        value = getattr(owner, name, None)
        if name.startswith("_") and name != "__init__":
            continue
        home = getattr(value, "__module__", None)
        is_own = path == "fixedtime" or inspect.isclass(owner) or name.isupper() or home == path
        if is_own or "--own" not in sys.argv:
            yield f"{path}.{name}", value
            if inspect.isclass(value) and inspect.ismodule(owner):
                yield from members(value, f"{path}.{name}")


def python_facts(name):
    for path, value in members(importlib.import_module(name), name):
        yield path
        if inspect.isfunction(value):
            for index, parameter in enumerate(inspect.signature(value).parameters.values()):
                place = "by name" if parameter.kind == parameter.KEYWORD_ONLY else f"at {index}"
                yield f"{path}({parameter.name} {place})"


print(*options(cli.build_parser(), "fixedtime"), sep="\n")
for module in PUBLIC_MODULES:
    print(*python_facts(f"fixedtime{module}"), sep="\n")
