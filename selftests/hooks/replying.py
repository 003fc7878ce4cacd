# SPDX-License-Identifier: MIT
"""Starts replier.c on a socket of the test's own, and times its replies."""

import contextlib
import socket
import subprocess
import time

from fixedtime.system import processes
from harness.hooking import HOOKS, preloaded
from harness.support import write_policy

REPLIER = HOOKS / "replier"
PATIENCE = 60


def reply_policy(folder, budget_ns, extra="wait = sleep", until="reply", hook="replier:handle"):
    text = f"[test]\nhook = {hook}\nuntil = {until}\nbudget = {budget_ns}ns\n{extra}\n"
    return write_policy(folder, text)


def listener():
    return socket.create_server(("127.0.0.1", 0))


def connect(server):
    client = socket.socket(server.family, server.type)
    client.settimeout(PATIENCE)
    client.connect(server.getsockname())
    return client


def ask(client, request):
    """Nanoseconds until the first byte of the answer, or the close."""
    data = request.encode()
    start = time.monotonic_ns()
    client.send(data)
    client.recv(1)
    return time.monotonic_ns() - start


@contextlib.contextmanager
def started(policy, source, *command, **options):
    """With no policy, unprotected. Its `errors` are there once it has been stopped."""
    env = preloaded(policy) if policy else None
    with subprocess.Popen(
        command, stdin=source, stderr=subprocess.PIPE, text=True, env=env, **options
    ) as server:
        try:
            yield server
        finally:
            server.terminate()
            server.errors = server.communicate(timeout=PATIENCE)[1]


@contextlib.contextmanager
def session(policy, **options):
    """A replier that accepts over TCP, and one client of it."""
    with (
        listener() as source,
        started(policy, source, REPLIER, "accept", **options) as server,
        connect(source) as client,
    ):
        yield server, client


def counters(server, section="test"):
    return next(each for each in processes.read(server.pid).intervals if each.name == section)
