# SPDX-License-Identifier: MIT
"""Starts replier.c on a socket of the test's own, and times its replies."""

import contextlib
import random
import socket
import subprocess
import time

import numpy as np

from fixedtime.system import processes
from harness.hooking import HOOKS, preloaded
from harness.support import write_policy

REPLIER = HOOKS / "replier"
PATIENCE = 60
WARM_UP = 10


def reply_policy(
    folder, budget_ns, extra="wait = sleep\nrise = no", until="reply", hook="replier:handle"
):
    text = f"[test]\nhook = {hook}\nuntil = {until}\nbudget = {budget_ns}ns\n{extra}\n"
    return write_policy(folder, text)


def listener():
    return socket.create_server(("127.0.0.1", 0))


def connect(server):
    client = socket.socket(server.family, server.type)
    client.settimeout(PATIENCE)
    client.connect(server.getsockname())
    return client


def ask(client, request, expected=b""):
    """Nanoseconds until the answer begins, or the close. With no `expected`, reads one byte."""
    data = request.encode() if isinstance(request, str) else request
    start = time.monotonic_ns()
    client.send(data)
    answer = client.recv(4096 if expected else 1)
    ns = time.monotonic_ns() - start
    assert expected in answer
    return ns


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


@contextlib.contextmanager
def lone_session(policy, family=socket.AF_INET):
    """A replier of one thread, which has inherited its client as from inetd."""
    address = ("127.0.0.1", 0) if family == socket.AF_INET else str(policy.with_name("socket"))
    with (
        socket.create_server(address, family=family) as source,
        connect(source) as client,
        source.accept()[0] as accepted,
        started(policy, accepted, REPLIER, "inherit") as server,
    ):
        yield server, client


def counters(server, section="test"):
    return next(each for each in processes.read(server.pid).intervals if each.name == section)


def sample(take, count):
    """Calls take(class), which returns a time, for both classes in random order."""
    classes = np.random.default_rng().permutation(np.arange(count) % 2)
    for which in (0, 1) * WARM_UP:
        take(which)
    ns = []
    for which in classes:
        # Calls in step with the host's tick would blur the timings.
        time.sleep(random.uniform(0, 0.0005))
        ns.append(take(which))
    return classes, np.array(ns)
