# SPDX-License-Identifier: MIT
"""The options and the output that the commands which judge timings share."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fixedtime.errors import UserError
from fixedtime.units import parse_time

if TYPE_CHECKING:
    from fixedtime.timings import Timings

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
        if Path(args.plot).suffix.lower() not in PLOT_SUFFIXES:
            raise UserError(f"--plot {args.plot}: unknown format; end it in .png, .svg or .pdf")
        check_writable("--plot", args.plot)
    return None if args.bound is None else parse_time(args.bound, "--bound")


def check_writable(option: str, name: str) -> None:
    path = Path(name)
    if not path.parent.is_dir():
        raise UserError(f"{option} {name}: there is no folder {path.parent}; create it")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"{option} {name}: cannot write a file there; choose another path")


def present(
    args: argparse.Namespace,
    timings: "Timings",
    bound_ns: float | None,
    source: dict[str, Any],
    record_path: str | None = None,
) -> int:
    """Judges, prints and plots, and returns the exit status. `source` joins the JSON record."""
    from fixedtime import report
    from fixedtime.judge import judge_timings

    judgement = judge_timings(timings, bound_ns)
    record = json.dumps(report.as_record(judgement) | source | {"notes": timings.notes}, indent=2)
    if args.json:
        print(record)
    else:
        print(*(f"note: {note}\n" for note in timings.notes), report.as_text(judgement), sep="")
    if record_path:
        Path(record_path).write_text(record + "\n")
    if args.plot:
        from fixedtime.plot import plot

        plot(args.plot, timings, judgement)
    return judgement.verdict.exit_status
