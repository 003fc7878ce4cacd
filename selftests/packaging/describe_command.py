# SPDX-License-Identifier: MIT
"""Prints the options and the documented Python names of the package on PYTHONPATH."""

import argparse
import importlib.util
import inspect

import fixedtime
from fixedtime import cli

DOCUMENTED = {
    "fixedtime": fixedtime.__all__,
    "fixedtime.judge": ["judge"],
    "fixedtime.testing": ["assert_distinguishable", "assert_indistinguishable"],
}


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


def python_facts(path, value):
    yield path
    if inspect.isclass(value):
        for name in vars(value):
            if name == "__init__" or not name.startswith("_"):
                yield from python_facts(f"{path}.{name}", getattr(value, name, None))
    elif inspect.isfunction(value):
        for index, parameter in enumerate(inspect.signature(value).parameters.values()):
            place = "by name" if parameter.kind == parameter.KEYWORD_ONLY else f"at {index}"
            yield f"{path}({parameter.name} {place})"


print(*options(cli.build_parser(), "fixedtime"), sep="\n")
for module in filter(importlib.util.find_spec, DOCUMENTED):
    for name in DOCUMENTED[module]:
        value = getattr(importlib.import_module(module), name)
        print(*python_facts(f"{module}.{name}", value), sep="\n")
