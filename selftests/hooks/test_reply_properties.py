# SPDX-License-Identifier: MIT
"""Seeded random clients against Python's HTTP server under `until = reply`."""

import contextlib
import dataclasses
import random
import socket
import statistics
import time

import pytest

from bindings.programs import PYTHON, write_files
from harness.support import FIXEDTIME
from hooks.replying import connect, counters, reply_policy, started

BUDGET_NS = 12_000_000
SECRET_NS = 2_000_000  # of work, in the login and again on the way to the reply

SERVER = f"""
    import contextlib, http.server, socket, sys, threading, time

    def work(is_known):
        end = time.thread_time_ns() + {SECRET_NS} * is_known
        while time.thread_time_ns() < end:
            pass

    def authenticate(path):
        work(path == "/alice")

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        timeout = 60 if sys.argv[1] == "threads" else None

        def do_POST(self):
            authenticate(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            work(self.path == "/alice")
            self.wfile.write(b"HTTP/1.1 401 No\\r\\n\\r\\n")

        def log_message(self, *_):
            pass

    def serve(client):
        with client, contextlib.suppress(OSError, TypeError):
            Handler(client, ("", 0), None)

    source = socket.socket(fileno=0)
    while True:
        client = source.accept()[0]
        if client.family == socket.AF_INET:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=serve, args=[client])
        thread.start() if sys.argv[1] == "threads" else thread.run()
"""

# The first reads its own request and sends the interim reply. The second returns before the body.
HOOKS = [
    "python:http.server:BaseHTTPRequestHandler.handle_one_request",
    "python:site_:authenticate",
]
CASES = [
    (socket.AF_INET, HOOKS[0], "sync"),
    (socket.AF_INET, HOOKS[1], "threads"),
    (socket.AF_UNIX, HOOKS[0], "threads"),
    (socket.AF_UNIX, HOOKS[1], "sync"),
]
cases = pytest.mark.parametrize(("family", "hook", "kind"), CASES)


@dataclasses.dataclass
class Client:
    expects: bool = False
    size: int = 0
    requests: int = 1
    pauses: tuple = ()  # each is how far into its bytes, and for how many budgets
    hangs_up: bool = False  # at its last pause

    @classmethod
    def drawn(cls, rng):
        pauses = [(rng.random(), rng.choice([0.1, 0.5, 2.5])) for _ in range(rng.randrange(3))]
        return cls(
            expects=rng.random() < 0.5,
            size=rng.choice([0, 10, 300, 20_000]),
            requests=rng.choice([1, 1, 2]),
            pauses=tuple(sorted(pauses)),
            hangs_up=rng.random() < 0.25,
        )

    def visit(self, source, user):
        """Nanoseconds from its last piece to the last reply; or None if it hangs up."""
        head = f"POST /{user} HTTP/1.1\r\nContent-Length: {self.size}\r\n"
        head += "Expect: 100-continue\r\n" * self.expects
        data = (f"{head}\r\n".encode() + b"x" * self.size) * self.requests
        with connect(source) as client:
            if client.family == socket.AF_INET:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sent = 0
            for share, budgets in self.pauses:
                client.sendall(data[sent : int(share * len(data))])
                sent = int(share * len(data))
                time.sleep(budgets * BUDGET_NS / 1e9)
            if self.hangs_up:
                return None
            start, answer = time.monotonic_ns(), b""
            client.sendall(data[sent:])
            while answer.count(b" 401 ") < self.requests:
                part = client.recv(4096)
                assert part, self
                answer += part
            return time.monotonic_ns() - start


@contextlib.contextmanager
def serving(folder, family, hook, kind):
    write_files(folder, site_=SERVER)
    command = [PYTHON, folder / "site_.py", kind]
    if hook:
        policy = reply_policy(folder, BUDGET_NS, hook=hook)
        command = [FIXEDTIME, "run", "--policy", policy, "--", *command]
    address = ("127.0.0.1", 0) if family == socket.AF_INET else str(folder / f"socket{bool(hook)}")
    with (
        socket.create_server(address, family=family) as source,
        started(None, source, *command) as server,
    ):
        Client().visit(source, "bobby")
        yield server, source


def clients(family, hook, count):
    rng = random.Random(f"{family.name} {hook}")
    return [Client.drawn(rng) for _ in range(count)]


@cases
def test_no_client_is_answered_within_a_budget_of_its_last_byte(tmp_path, family, hook, kind):
    with serving(tmp_path, family, hook, kind) as (_, source):
        for client in clients(family, hook, 12):
            for each in (client, Client()):
                ns = each.visit(source, "bobby")
                assert ns is None or ns >= BUDGET_NS, (client, each)


def gap_ns(source, client, pairs=5):
    """Each visit finds the server idle, and so past the pads that the one before has left."""

    def visit(user):
        time.sleep(3 * BUDGET_NS / 1e9)
        return client.visit(source, user) or 0

    return statistics.median(visit("alice") - visit("bobby") for _ in range(pairs))


@pytest.mark.timing
@pytest.mark.slow
@cases
def test_no_client_sees_the_secret_or_shows_it_to_the_next(tmp_path, family, hook, kind):
    with serving(tmp_path, family, None, kind) as (_, source):
        assert gap_ns(source, Client()) > SECRET_NS
    with serving(tmp_path, family, hook, kind) as (server, source):
        gaps = [(gap_ns(source, client), client) for client in clients(family, hook, 8)]
        gaps.append((gap_ns(source, Client()), Client()))
        print(f"largest gap: {max(abs(gap) for gap, _ in gaps)} ns")
        assert not [each for each in gaps if abs(each[0]) > SECRET_NS / 2]
        assert counters(server).overruns <= 1  # the first call is cold
