# SPDX-License-Identifier: MIT
"""Check that a function's machine code has a trace that is independent of its secrets.

OBJECT is an x86-64 object file, shared library or executable. SPEC is argN (the
value), '*argN' (what it points to) or '*argN[START:END]' (those bytes of it),
with integer and pointer arguments counted from 1.

  fixedtime audit aes.o aes_encrypt --secret '*arg1' '*arg2'

A branch, an address or a variable latency that depends on a secret is a leak.
What the audit cannot follow is inconclusive, and never a pass.

Exit status: 0 verified constant trace, 1 leak, 2 bad input, 3 inconclusive.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from fixedtime.errors import UserError

SHOWN = 10
ASSUMPTIONS = [
    "other pointer arguments, and pointers in memory, alias neither the secret nor one another",
    "the code is memory-safe, and no other thread changes its data",
    "calls reach the definitions in this file",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("object", metavar="OBJECT")
    parser.add_argument("function", metavar="FUNCTION", help="its symbol, as nm prints it")
    parser.add_argument(
        "--secret", metavar="SPEC", nargs="+", action="extend", required=True, help="what is secret"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="give up after N steps (3000000)")
    parser.add_argument("--json", action="store_true", help="print all findings as JSON")


def _progress() -> Callable[[int], None]:
    due = time.monotonic() + 1

    def show(steps: int) -> None:
        nonlocal due
        if time.monotonic() > due and sys.stderr.isatty():
            print(f"following the code: {steps:,} steps\033[K", end="\r", file=sys.stderr)
        if time.monotonic() > due:
            due += 0.25

    return show


def _print(result: dict[str, Any]) -> None:
    print(f"{result['function']}: {result['verdict']} ({result['instructions']} instructions)")
    for finding in result["findings"][:SHOWN]:
        print(f"  {finding['kind']}: {finding['reason']}")
        print(f"    {finding['at']}: {finding['instruction']}")
        for caller in finding["called_from"][:3]:
            print(f"    called from {caller}")
    if hidden := len(result["findings"][SHOWN:]):
        print(f"  and {hidden} more; --json lists them all")
    print("Assumed:", *result["assumptions"], sep="\n  ")


def run(args: argparse.Namespace) -> int:
    try:
        from fixedtime.audit import verify
        from fixedtime.audit.image import Image
    except ModuleNotFoundError as error:
        raise UserError(
            f"the audit needs {error.name}; install python3-capstone and python3-pyelftools"
        ) from error

    if args.steps is not None and args.steps < 1:
        raise UserError(f"--steps {args.steps} allows no work; give a positive number")
    secrets = [verify.Secret.parse(text) for text in args.secret]
    image = Image(args.object)
    steps = args.steps or verify.DEFAULT_STEPS
    report = verify.verify(image, args.function, secrets, steps, _progress())
    if sys.stderr.isatty():
        print("\033[K", end="", file=sys.stderr, flush=True)

    trusted = [
        f"the trace of {name} depends only on addresses and lengths"
        for name in report.library_calls
    ]
    result = {
        "function": args.function,
        "verdict": report.verdict,
        "instructions": report.instructions,
        "findings": [
            {
                "kind": verify.LEAK if finding.is_leak else verify.INCONCLUSIVE,
                "reason": finding.reason,
                "at": image.name_of(finding.instruction.address),
                "instruction": finding.instruction.text,
                "called_from": [image.name_of(call.address) for call in finding.callers[::-1]],
            }
            for finding in report.findings
        ],
        "assumptions": ASSUMPTIONS + trusted,
    }
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        _print(result)
    return {verify.PASS: 0, verify.LEAK: 1, verify.INCONCLUSIVE: 3}[report.verdict]
