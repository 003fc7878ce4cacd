# SPDX-License-Identifier: MIT
"""Writes the manual: section 1 from the parser and *.roff, and the rest from the pages here."""

import argparse
import os
import re
import sys
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

from fixedtime.cli import build_parser

HERE = Path(__file__).parent


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return re.sub(r"^\.", r"\&.", text, flags=re.MULTILINE)


def subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return dict(action.choices)
    return {}


def summary(parser: argparse.ArgumentParser) -> str:
    line = (parser.description or "").splitlines()[0].rstrip(".")
    return escape(line[0].lower() + line[1:])


def prose(text: str) -> Iterator[str]:
    """Indented lines are examples or tables, and keep their layout."""
    for block, indent in re.findall(r"^((?:(  ).*\n)+|(?:\S.*\n)+)", text + "\n", re.MULTILINE):
        body = escape(textwrap.dedent(block).rstrip())
        yield f".PP\n.RS 2\n.EX\n{body}\n.EE\n.RE" if indent else f".PP\n{body}"


def options(parser: argparse.ArgumentParser) -> Iterator[str]:
    formatter = argparse.HelpFormatter(parser.prog)
    for group in parser._action_groups:
        actions = [action for action in group._group_actions if action.help != argparse.SUPPRESS]
        if actions and group not in (parser._positionals, parser._optionals):
            yield f".SS {escape((group.title or '').capitalize())}"
        for action in actions:
            if action.help or action.option_strings:
                yield f".TP\n\\fB{escape(formatter._format_action_invocation(action))}\\fR"
                yield escape(formatter._expand_help(action)) if action.help else r"\&"


def opening(parser: argparse.ArgumentParser) -> Iterator[str]:
    usage = " ".join(parser.format_usage().split()).removeprefix(f"usage: {parser.prog}")
    for action in parser._actions:
        if action.nargs == argparse.REMAINDER:  # argparse shows only dots for it
            usage = f"{usage.removesuffix('...')}{action.metavar}"
    yield f".SH NAME\n{escape(parser.prog.replace(' ', '-'))} \\- {summary(parser)}"
    yield f'.SH SYNOPSIS\n.B "{parser.prog}"\n{escape(usage.strip())}'


def subcommand_page(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield from opening(parser)
    yield ".SH DESCRIPTION"
    yield from prose(f"{parser.description}\n\n{parser.epilog or ''}")
    yield ".SH OPTIONS"
    yield from options(parser)
    if (rest := HERE / f"{parser.prog.replace(' ', '-')}.roff").exists():
        yield rest.read_text().rstrip()
    yield ".SH SEE ALSO\n.BR fixedtime (1),\n.BR fixedtime\\-policy (5)"


def main_page(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield from opening(parser)
    commands = "".join(
        f".TP\n.BR fixedtime\\-{name} (1)\n{summary(subparser)}\n"
        for name, subparser in subcommands(parser).items()
    )
    yield (HERE / "fixedtime.roff").read_text().replace("@COMMANDS@\n", commands).rstrip()


def write(folder: Path, name: str, section: str, version: str, body: str) -> None:
    now = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
    date = time.strftime("%Y-%m-%d", time.gmtime(now))
    # Unjustified and unhyphenated, as names of calls and options must not be broken.
    title = f'.TH {name.upper()} {section} {date} "fixedtime {version}"\n.ad l\n.nh\n.nr HY 0\n'
    (folder / f"man{section}").mkdir(parents=True, exist_ok=True)
    (folder / f"man{section}/{name}.{section}").write_text(title + body)


def main(version: str, folder: Path) -> None:
    for source in HERE.glob("*.[35]"):
        body, section = source.read_text(), source.suffix[1:]
        write(folder, source.stem, section, version, body)
        # A page that describes several calls is found under each name.
        names = body.partition(".SH NAME\n")[2].partition(r" \- ")[0].replace("\\", "")
        for alias in set(re.split(r",\s+", names)) - {source.stem}:
            link = folder / f"man{section}/{alias}.{section}"
            link.write_text(f".so man{section}/{source.name}\n")
    parser = build_parser()
    for name, subparser in subcommands(parser).items():
        body = "\n".join(subcommand_page(subparser))
        write(folder, f"fixedtime-{name}", "1", version, body + "\n")
    write(folder, "fixedtime", "1", version, "\n".join(main_page(parser)) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
