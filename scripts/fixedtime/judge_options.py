# SPDX-License-Identifier: MIT
"""The options that the commands which judge timings share."""

import argparse
import os
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.units import parse_time

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bound", metavar="TIME", help="the smallest leak that must be ruled out, such as 100ns"
    )
    parser.add_argument("--json", action="store_true", help="print the judgement as JSON")
    parser.add_argument("--plot", metavar="PNG", help="also draw the timings (.png, .svg or .pdf)")


def check_options(args: argparse.Namespace) -> float | None:
    """Refuses bad options before any long work, and returns the bound."""
    if args.plot:
        check_plot(args.plot)
    return None if args.bound is None else parse_time(args.bound, "--bound")


def check_plot(name: str) -> None:
    if Path(name).suffix.lower() not in PLOT_SUFFIXES:
        raise UserError(f"--plot {name}: unknown format; end it in .png, .svg or .pdf")
    check_writable("--plot", name)


def check_writable(option: str, name: str) -> None:
    path = Path(name)
    if not path.parent.is_dir():
        raise UserError(f"{option} {name}: there is no folder {path.parent}; create it")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"{option} {name}: cannot write a file there; choose another path")
