# SPDX-License-Identifier: MIT
"""Starts the user's server for `measure` or `find`, and stops all of it afterwards."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fixedtime.errors import UserError
from fixedtime.measure.command import find_program
from fixedtime.measure.protection import family_listens
from fixedtime.native import decode

PR_SET_CHILD_SUBREAPER = 36
STOP_SECONDS = 3
POLL_SECONDS = 0.02
LOG_TAIL = 4000
CONNECT_SECONDS = 10
UNIX_SECONDS = 3
WARNING, MAX_WARNINGS = re.compile(rb"fixedtime: (?:warning: )?(\[.{,400})"), 8

Address = tuple[str, int]


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def finish(self) -> tuple[int, str]:
        """Asks it to end. Returns its exit status, and what it said last."""
        # Not SIGINT, which all that a script starts in the background ignores.
        self.process.terminate()
        return self.process.wait(), _tail(self.log)

    def warnings(self) -> list[str]:
        """The library's, which outlast both a worker's status page and their cause."""
        with open(f"/proc/self/fd/{self.log.fileno()}", "rb") as log:
            found = (match[1] for line in log if (match := WARNING.search(line)))
            return list(dict.fromkeys(map(decode, found)))[:MAX_WARNINGS]


@contextlib.contextmanager
def serving(
    command: list[str], environment: Mapping[str, str], address: Address | None, seconds: float
) -> Iterator["Server"]:
    """With no address, the server is ready once any of its processes listens."""
    if address and _is_listening(address):
        raise UserError(f"{_where(address)} is in use; to have it started here, stop that server")
    # A server that detaches becomes our child again, so that it can be stopped.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryFile() as log:
        try:
            server = subprocess.Popen(
                command,
                executable=find_program(command[0]),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            _await_port(server, address, seconds)
            yield Server(server, log)
        except UserError as error:
            # An error of a kind of its own has a known cause, and its catcher needs that kind.
            if type(error) is not UserError or not (output := _tail(log)):
                raise
            raise UserError(f"{error}\nthe server said: {output}") from None
        finally:
            _stop_children()


def _tail(log: IO[bytes]) -> str:
    """Reads without moving the offset, at which the server writes."""
    start = max(os.fstat(log.fileno()).st_size - LOG_TAIL, 0)
    return decode(os.pread(log.fileno(), LOG_TAIL, start)).strip()


def _where(address: Address) -> str:
    return f"{address[0]} port {address[1]}"


def _is_listening(address: Address) -> bool:
    try:
        socket.create_connection(address, CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


def _await_port(server: "subprocess.Popen[bytes]", address: Address | None, seconds: float) -> None:
    start = time.monotonic()
    # A server may open its Unix sockets, for its own parts, well before its port.
    while not (
        _is_listening(address)
        if address
        else family_listens(or_unix=time.monotonic() > start + min(UNIX_SECONDS, seconds / 2))
    ):
        if status := server.poll():
            raise UserError(f"the server ended with status {status}; check that it starts alone")
        if time.monotonic() > start + seconds:
            where = _where(address) if address else "any socket"
            raise UserError(f"nothing listens on {where}; check --url, or raise --timeout")
        time.sleep(POLL_SECONDS)


def _stop_children() -> None:
    deadline = time.monotonic() + STOP_SECONDS
    asked: set[int] = set()
    while children := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        for pid in map(int, children):
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            elif pid not in asked:
                os.kill(pid, signal.SIGTERM)
                asked.add(pid)
            os.waitpid(pid, os.WNOHANG)
        time.sleep(POLL_SECONDS)
