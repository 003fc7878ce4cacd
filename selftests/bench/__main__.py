# SPDX-License-Identifier: MIT
"""Runs the chosen benchmarks, prints their tables, and keeps a record."""

import argparse
import dataclasses
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bench import latency, modes, page, plots, resources, stages, startup, tls
from bench.results import Line, table
from bench.sampling import LOADS, Setting, console, make
from fixedtime.errors import UserError
from fixedtime.system import machine
from harness import results_page
from harness.support import BUILD, ROOT

ROWS = {
    "empty": latency.empty,
    "lengths": latency.lengths,
    "syscalls": resources.system_calls,
    "hook": resources.hook,
    "startup": startup.startup,
    "map": latency.hash_map,
    "powm": latency.powm,
    "rsa": latency.rsa,
    "rsa-unblinded": latency.rsa_unblinded,
    "ecdsa": latency.ecdsa,
    "java-rsa": latency.java_rsa,
    "java-ecdsa": latency.java_ecdsa,
    "nginx-rsa": tls.nginx_rsa,
    "nginx-ecdsa": tls.nginx_ecdsa,
    "server-rsa": tls.server_rsa,
    "server-ecdsa": tls.server_ecdsa,
    "sleep": resources.sleeping,
    "threads": resources.threads,
    "switches": resources.switches,
    "memory": resources.memory,
    "analyze": resources.analyze,
    "cleansing": modes.cleansing,
    "warm": modes.warm,
    "trace": modes.trace,
    "stages": stages.stages,
    "rise": latency.rise,
}
USUAL_ROWS = [name for name in ROWS if name != "rise"]
DESCRIPTION = """Installs what it needs, builds, and runs the benchmarks beside their baselines.
The usual rows take about 10 minutes, and need an idle machine. A figure is the median of
several fresh processes, with their range. The latest release runs beside some rows, under
the name of its commit. A missed target is reported, but is no failure."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=DESCRIPTION,
        epilog="rows:\n" + "\n".join(f"  {name:14}{row.__doc__}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="default: all but rise")
    add("--smoke", action="store_true", help="a moment of each row; its figures mean nothing")
    add("--rate", type=float, help="the profiler's overrun rate (default: its own)")
    add("--load", choices=LOADS, help="time the rows under this neighbour only (default: both)")
    add("--output", type=Path, default=BUILD / "bench", metavar="DIR", help="default: build/bench")
    add("--add", action="store_true", help="keep the other rows of the record in DIR")
    add("--publish", action="store_true", help="write the record's tables into docs/results.md")
    args = parser.parse_args()
    if args.publish and (args.smoke or args.rate or args.load):
        parser.error("--publish is for figures that were taken with the defaults")
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f'there is no row "{unknown[0]}"; choose from {", ".join(ROWS)}')
    if args.rate is not None and not 0 < args.rate < 1:
        parser.error(f"--rate {args.rate:g} is out of range; write one between 0 and 1, as 1e-3")
    return args


def open_record(path: Path, add: bool) -> dict[str, Any]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = json.loads(path.read_text())["rows"] if add and path.exists() else {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"cannot use {path}: {error}; give another --output") from None
    return {
        "version": (ROOT / "VERSION").read_text().strip(),
        "cpu": machine.cpu(),
        "cpus": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "rows": rows,
    }


def run(args: argparse.Namespace) -> int:
    names, path = list(dict.fromkeys(args.rows or USUAL_ROWS)), args.output / "record.json"
    record, failed = open_record(path, args.add), []
    summary: list[Line] = []
    console.print("Building")
    make("all")
    print(f"# fixedtime {record['version']} on {record['cpus']} CPUs of {record['cpu']}")
    if args.smoke:
        print("\nA smoke run: its figures mean nothing.")
    for place, name in enumerate(names, 1):
        console.print(f"[{place}/{len(names)}] {name}")
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as folder:
                loads = [args.load] if args.load else LOADS
                result = ROWS[name](Setting(args.smoke, args.rate, Path(folder), loads))
        # The tests' helpers report by assertion. One broken row must not cost the others.
        except (UserError, AssertionError, subprocess.SubprocessError) as error:
            print(f"bench: {name} failed: {error}", file=sys.stderr)
            failed.append(name)
            continue
        print(f"\n## {name}: {ROWS[name].__doc__}\n\n{result}\n", flush=True)
        summary += [target.line() for target in result.targets]
        facts = {"smoke": args.smoke, "rate": args.rate, "seconds": time.monotonic() - started}
        record["rows"][name] = facts | dataclasses.asdict(result)
        path.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n")

    if len(names) > 1 and summary:
        print(f"## Targets\n\n{table(summary)}\n")
    if len(failed) < len(names):
        print("Wrote", *(path, *plots.draw(record["rows"], args.output)), file=sys.stderr)
    if args.publish and not failed:
        usual = {name: record["rows"][name] for name in USUAL_ROWS if name in record["rows"]}
        results_page.publish(page.parts(usual))
        print("Wrote", results_page.PAGE, *plots.draw(usual, ROOT / "docs"), file=sys.stderr)
    if failed:
        print(f"bench: these rows failed: {' '.join(failed)}", file=sys.stderr)
    return bool(failed)


def main() -> int:
    try:
        return run(parse())
    except UserError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
