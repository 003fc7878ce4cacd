# SPDX-License-Identifier: MIT
"""Prints the command's completion for bash or zsh, made from its parser."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from generate import subcommands

from fixedtime.cli import build_parser

PATHS = {"FILE", "PNG", "CSV", "JSON", "OBJECT"}


def bash_tables(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    """The entries that completion.bash explains."""
    yield "commands", " ".join(subcommands(parser))
    for name, subparser in subcommands(parser).items():
        actions = [action for action in subparser._actions if action.help != argparse.SUPPRESS]
        yield f"{name} -", " ".join(word for action in actions for word in action.option_strings)
        for action in actions:
            values = "FILE" if action.metavar in PATHS else " ".join(map(str, action.choices or ()))
            if action.option_strings and action.nargs != 0:
                yield from ((f"{name} {option}", values) for option in action.option_strings)
        first = next((action for action in actions if not action.option_strings), None)
        if first and (first.choices or first.metavar == "UNIT"):
            yield f"{name} {name}", " ".join(first.choices or ["UNIT"])


def bash(parser: argparse.ArgumentParser) -> str:
    """Not shtab's, which in Debian 12 offers only the first of a list of choices."""
    table = (f"\t\t['{key}']={shlex.quote(words)}\n" for key, words in bash_tables(parser))
    template = Path(__file__).with_suffix(".bash").read_text()
    return template.replace("\t\t# TABLE\n", "".join(table))


def zsh(parser: argparse.ArgumentParser) -> str:
    import shtab

    for subparser in subcommands(parser).values():
        for action in subparser._actions:
            if action.choices:
                action.choices = list(action.choices)  # shtab cannot index a dictionary
            if action.metavar in PATHS:
                vars(action)["complete"] = shtab.FILE
    return str(shtab.complete(parser, "zsh"))


if __name__ == "__main__":
    print({"bash": bash, "zsh": zsh}[sys.argv[1]](build_parser()), end="")
