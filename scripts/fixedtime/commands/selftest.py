# SPDX-License-Identifier: MIT
"""Test which timing and cache channels this machine closes.

Each channel is shown open by a control, then tested with the best protection
that this user can have here. It takes about a minute, observes only its own
processes, and writes a record that can be attached to a report. Keep the
machine idle meanwhile.

Exit status: 0 every channel tested is closed, 1 one is open, 2 bad usage,
3 inconclusive.

examples:
  fixedtime selftest
  fixedtime selftest --channel l1d --without cleanse
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replace_file
from fixedtime.units import parse_time

NAMES = ("time", "l1d", "l1i", "l2", "branches", "tlb", "l3")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the record, not a table")
    parser.add_argument(
        "--channel", action="append", choices=NAMES, help="test only this; may be repeated"
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        choices=("pad", "cleanse", "colours"),
        help="leave a protection out of the test, to see its channels open; may be repeated",
    )
    parser.add_argument(
        "--duration",
        default="8s",
        metavar="TIME",
        help="about how long to sample each of a core's channels (default: %(default)s)",
    )
    parser.add_argument(
        "--cpu", type=int, metavar="N", help="the CPU to test (default: the last one allowed)"
    )
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE",
        help="where to write the record (default: a new temporary file)",
    )


def choose_cpu(wanted: int | None) -> int:
    allowed = sorted(os.sched_getaffinity(0))
    if wanted is not None and wanted not in allowed:
        choices = ", ".join(map(str, allowed))
        raise UserError(f"this process cannot run on CPU {wanted}; choose one of {choices}")
    return allowed[-1] if wanted is None else wanted


def check_writable(path: Path) -> None:
    """Before the minute of testing, not after it."""
    folder = path.resolve().parent
    is_file = path.is_file() or not path.exists()
    if not (is_file and folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{path} cannot be written; give --record a file in a folder of yours")


def save(text: str, path: Path | None) -> Path:
    if not path:
        descriptor, name = tempfile.mkstemp(".json", "fixedtime-selftest-")
        os.close(descriptor)
        path = Path(name)
    replace_file(path, f"{text}\n".encode())
    return path


def run(args: argparse.Namespace) -> int:
    seconds = parse_time(args.duration, "--duration") / 1e9
    cpu = choose_cpu(args.cpu)
    if args.record:
        check_writable(args.record)
    names = [name for name in NAMES if name in (args.channel or NAMES)]
    # Not at the top: the manual is made from this module, where numpy may be absent.
    from fixedtime.selftest import core, l3, record, results

    described = record.describe_machine(cpu)
    # With --json, the table is the progress report.
    table = sys.stderr if args.json else sys.stdout
    print(f"testing CPU {cpu}, {described['cpu']}\n", file=table)
    os.sched_setaffinity(0, {cpu})

    findings = []
    for name in names:
        print(f"{name:9}", end="", file=table, flush=True)
        if name == l3.NAME:
            found = l3.test(args.without)
        else:
            found = core.test(name, cpu, seconds, args.without)
        print(f"{found.result:14}{found.detail} (protection: {found.protection})", file=table)
        findings.append(found)

    text = json.dumps(record.build(findings, described, set(args.without)), indent=2)
    if args.json:
        print(text)
    counts = Counter(finding.result for finding in findings)
    summary = ", ".join(f"{counts[each]} {each}" for each in results.Result if counts[each])
    print(f"\n{summary}; the record is {save(text, args.record)}", file=table)
    return results.verdict(findings).exit_status
