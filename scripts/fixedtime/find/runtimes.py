# SPDX-License-Identifier: MIT
"""Refuses the programs whose functions no hook can reach, and says what their owner can do."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.launch import binaries

STILL = '"fixedtime measure" still tells whether it leaks'
GO = (
    "is a Go program, whose stacks move, so its functions can be neither traced nor hooked. "
    f"{STILL}. To protect it, change its source: put the check in a C function that libfixedtime "
    "pads and call that through cgo, or drive the kernel module as the Go example does "
    '("Raw ioctls" in the manual\'s page on languages)'
)
NODE = (
    "is Node.js, whose JavaScript functions can be neither traced nor hooked. "
    f"{STILL}. There is no binding for it: to protect it, move the check into a native addon "
    "that calls libfixedtime, or into a service of its own in C, Python or Java"
)


def refuse_go(programs: Iterable[str], skip: Collection[str]) -> None:
    for path in map(Path, programs):
        if path.name not in skip and binaries.is_elf(path) and binaries.read(path).is_go:
            raise UserError(_message(str(path), GO))


def refuse_node(program: str, skip: Collection[str]) -> None:
    if program and os.path.basename(program) not in skip:
        raise UserError(_message(program, NODE))


def _message(program: str, what: str) -> str:
    name = os.path.basename(program)
    return f"{program} {what}. If the leak lies in another program, add --skip {name}"
