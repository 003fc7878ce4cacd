# SPDX-License-Identifier: MIT
"""Show the counters and the level of each protected process, and the module's state.

A user sees only their own processes; root sees all, and the module's figures.
"""

import argparse
import json
import sys
from dataclasses import asdict

from fixedtime.errors import UserError
from fixedtime.service import upgrade
from fixedtime.system import admin, device, processes, status_text
from fixedtime.units import format_time


def configure(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--prometheus", action="store_true", help="print Prometheus text")
    parser.add_argument("--pid", type=int, help="only this process")


def warn_of_long_budgets(process: processes.Process, cap_ns: int) -> None:
    if process.level in ("isolation", "exclusive"):
        process.warnings.extend(
            f"[{interval.name}] is unprotected on a crash: the module holds one for at most "
            + format_time(cap_ns)
            for interval in process.intervals
            if interval.budget_now_ns > cap_ns
        )


def run(args: argparse.Namespace) -> int:
    found = [process for process in processes.read_all() if args.pid in (None, process.pid)]
    if args.pid is not None and not found:
        if not (process := processes.read(args.pid)):
            raise UserError(
                f"process {args.pid} is not protected, is another user's, or has not been "
                "restarted since fixedtime was upgraded"
            )
        found = [process]
    module = admin.module_status()
    if info := device.info():
        for process in found:
            warn_of_long_budgets(process, info.signal_hold_cap_ns)

    warnings = upgrade.warnings()
    for warning in warnings:
        print(f"fixedtime: {warning}", file=sys.stderr)
    if args.json:
        record = {"version": 1, "module": module, "processes": [asdict(p) for p in found]}
        print(json.dumps(record | {"warnings": warnings}, indent=2))
    elif args.prometheus:
        from fixedtime.system import metrics

        print(metrics.text(module, found), end="")
    else:
        print(*status_text.table(module, found), sep="\n")
    return 0
