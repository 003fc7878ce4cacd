# SPDX-License-Identifier: MIT
"""Starts the user's server for `measure` or `find`, and stops all of it afterwards."""

import contextlib
import ctypes
import os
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
from fixedtime.measure.request import Request
from fixedtime.native import decode

PR_SET_CHILD_SUBREAPER = 36
STOP_SECONDS = 3
POLL_SECONDS = 0.02
LOG_TAIL = 2000


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def finish(self) -> tuple[int, str]:
        """Asks it to end. Returns its exit status, and what it said last."""
        # Not SIGINT, which all that a script starts in the background ignores.
        self.process.terminate()
        return self.process.wait(), _tail(self.log)


@contextlib.contextmanager
def serving(
    command: list[str], environment: Mapping[str, str], request: Request, extra_seconds: float = 0
) -> Iterator["Server"]:
    """`extra_seconds` are for a launcher's own checks, on top of the request's timeout."""
    if _is_listening(request):
        raise UserError(
            f"{request.where} is in use; to have the server started here, stop it first"
        )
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
            _await_port(server, request, extra_seconds)
            yield Server(server, log)
        except UserError as error:
            output = _tail(log)
            raise UserError(f"{error}\nthe server said: {output}" if output else error) from None
        finally:
            _stop_children()


def _tail(log: IO[bytes]) -> str:
    """Reads without moving the offset, at which the server writes."""
    start = max(os.fstat(log.fileno()).st_size - LOG_TAIL, 0)
    return decode(os.pread(log.fileno(), LOG_TAIL, start)).strip()


def _is_listening(request: Request) -> bool:
    try:
        socket.create_connection(request.address, request.timeout_ms / 1000).close()
    except OSError:
        return False
    return True


def _await_port(server: "subprocess.Popen[bytes]", request: Request, extra_seconds: float) -> None:
    deadline = time.monotonic() + request.timeout_ms / 1000 + extra_seconds
    while not _is_listening(request):
        if status := server.poll():
            raise UserError(f"the server ended with status {status}; check that it starts alone")
        if time.monotonic() > deadline:
            raise UserError(f"nothing listens on {request.where}; check --url, or raise --timeout")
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
