# SPDX-License-Identifier: MIT
"""Refuses the programs whose functions no hook can reach, and says what their owner can do."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.launch import binaries

NGINX = (
    'To protect an HTTP service, "fixedtime protect --front" puts it behind nginx, '
    "whose ngx_http_fixedtime_module holds its replies"
)
GO = (
    "is a Go program, whose stacks move, so its functions can be neither traced nor hooked. "
    f"{NGINX}. With the source, you can instead call libfixedtime through cgo"
)
NODE = f"is Node.js, whose JavaScript functions can be neither traced nor hooked. {NGINX}"


class Unhookable(UserError):
    """The program may well leak, but no hook can be placed in it."""


def refuse_go(programs: Iterable[str], skip: Collection[str]) -> None:
    for path in map(Path, programs):
        if path.name not in skip and binaries.is_elf(path) and binaries.read(path).is_go:
            raise Unhookable(_message(str(path), GO))


def refuse_node(program: str, skip: Collection[str]) -> None:
    if program and os.path.basename(program) not in skip:
        raise Unhookable(_message(program, NODE))


def _message(program: str, what: str) -> str:
    name = os.path.basename(program)
    return (
        f'{program} {what}. "fixedtime measure" still tells whether it leaks. '
        f"If the leak lies in another program, add --skip {name}"
    )
