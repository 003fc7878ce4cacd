# SPDX-License-Identifier: MIT
"""A python: hook under `until = reply`."""

import contextlib
import signal

import pytest

from bindings.programs import PYTHON, assert_refused, run_hooked, write_files
from harness.hooking import BUDGET_NS
from harness.support import FIXEDTIME
from hooks.replying import ask, connect, counters, listener, reply_policy, started

SERVER = f"""
    import asyncio, socket, sys, threading, time

    def login(client, request):
        if request == b"inside":
            client.sendall(b"!")
        elif request == b"raise":
            raise KeyError

    def serve(client):
        client.settimeout(60)
        while request := client.recv(99):
            try:
                login(client, request)
            except KeyError:
                time.sleep({1.1 * BUDGET_NS / 1e9})
            if request != b"inside":
                client.sendall(b"!")

    async def serve_by_executor(reader, writer):
        while await reader.read(99):
            await asyncio.to_thread(login, None, b"")
            writer.write(b"!")

    async def main():
        await (await asyncio.start_server(serve_by_executor, sock=source)).serve_forever()

    source = socket.socket(fileno=0)
    if sys.argv[1] == "executor":
        asyncio.run(main())
    while True:
        client = source.accept()[0]
        thread = threading.Thread(target=serve, args=[client])
        thread.start() if sys.argv[1] == "threads" else thread.run()
"""


@contextlib.contextmanager
def session(folder, kind):
    write_files(folder, server=SERVER)
    policy = reply_policy(folder, BUDGET_NS, hook="python:server:login")
    command = [FIXEDTIME, "run", "--policy", policy, "--", PYTHON, folder / "server.py", kind]
    with listener() as source, started(None, source, *command) as server, connect(source) as client:
        yield server, client


@pytest.mark.parametrize("kind", ["sync", "threads"])
def test_the_reply_is_held_and_the_callers_handler_is_inside_the_pad(tmp_path, kind):
    with session(tmp_path, kind) as (server, client):
        for request in ("inside", "after") * 2:
            assert ask(client, request) >= BUDGET_NS
        before = counters(server)
        ask(client, "raise")
        after = counters(server)
    assert (after.calls, after.unheld) == (5, 0)
    assert after.overtimes > before.overtimes


def test_a_reply_by_another_thread_is_held_from_the_first_call(tmp_path):
    with session(tmp_path, "executor") as (server, client):
        assert all(ask(client, "login") >= BUDGET_NS for _ in range(4))
    assert not server.errors


def test_a_greenlet_is_refused(tmp_path):
    write_files(tmp_path, main="import gevent\ndef login(): print(1)\ngevent.spawn(login).join()")
    result = run_hooked(
        tmp_path, "python:main:login", PYTHON, "main.py", extra="until = reply", status=None
    )
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "")
    assert "one greenlet's reply from another's" in result.stderr


def test_a_coroutine_is_refused(tmp_path):
    write_files(tmp_path, main="async def login(): pass")
    result = run_hooked(
        tmp_path, "python:main:login", PYTHON, "main.py", extra="until = reply", status=None
    )
    assert_refused(result, "coroutine")
