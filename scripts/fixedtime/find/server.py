# SPDX-License-Identifier: MIT
"""Starts the user's server for `find`, and stops all of it afterwards."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.measure.command import find_program
from fixedtime.measure.request import Request
from fixedtime.native import decode

PR_SET_CHILD_SUBREAPER = 36
STOP_SECONDS = 3
POLL_SECONDS = 0.02
LOG_TAIL = 2000


@contextlib.contextmanager
def serving(command: list[str], environment: dict[str, str], request: Request) -> Iterator[None]:
    if _is_listening(request):
        raise UserError(f"{request.where} is in use; find must start the server itself, so stop it")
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
            _await_port(server, request)
            yield
        except UserError as error:
            log.seek(max(log.seek(0, os.SEEK_END) - LOG_TAIL, 0))
            output = decode(log.read()).strip()
            raise UserError(f"{error}\nthe server said: {output}" if output else error) from None
        finally:
            _stop_children()


def _is_listening(request: Request) -> bool:
    try:
        socket.create_connection(request.address, request.timeout_ms / 1000).close()
    except OSError:
        return False
    return True


def _await_port(server: "subprocess.Popen[bytes]", request: Request) -> None:
    deadline = time.monotonic() + request.timeout_ms / 1000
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
