# SPDX-License-Identifier: MIT
"""Behind nginx, a budget that has become too short rises, and only for requests of that size."""

import contextlib
import importlib.util
import random
import re
import select
import socketserver
import sys
import threading
import time

import pytest

from harness.servers import free_port, running, total
from nginx.front import Front, Streams, connect, fetch, receive, request, send
from nginx.stacks import SOURCES

BUDGET = 0.02
PROBES, TELLING = 100, 8


def make_front(folder, address, keys, **options):
    locations = f"location / {{ fixedtime login; proxy_pass http://{address}; }}"
    return Front(folder, f"[login]\n{keys}\n", locations, **options)


def test_large_requests_raise_only_their_own_budget(tmp_path, upstream):
    budget, junk = 0.3, "x" * 6000
    front = make_front(tmp_path, upstream.address, f"budget = {budget}s", workers=2)
    path, chunked = f"/?work={2.2 * budget}", ["Transfer-Encoding: chunked"]
    large = [
        request(path, "POST", body=junk.encode()),
        request(path, "POST", chunked) + f"{len(junk):x}\r\n{junk}\r\n0\r\n\r\n".encode(),
        request(path, headers=[f"Cookie: {junk}"]),
        request(f"{path}&{junk}"),
    ]
    with front.serving(), connect(front.h2_port) as multiplexed:
        slow, *clients = (front.connect() for _ in range(1 + 2 * len(large)))
        slow.sendall(request("/", "POST", body=b"small")[:-1])
        for client, text in zip(clients, 2 * large, strict=True):
            client.sendall(text)
        # HTTP/2 compresses these fields, and then refers to them by an index.
        streams = Streams(multiplexed)
        for _ in range(3):
            streams.open(path, junk=junk[:3000], cookie=junk[:3000])
        assert {receive(client).status for client in clients} == {200}
        slow.sendall(b"l")
        assert receive(slow).status == 200

        start = time.monotonic()
        others = [send(front.port, "/", method="POST", body=junk.encode()) for _ in range(4)]
        assert budget <= fetch(front.port, "/")[1] < 3 * budget
        assert min(receive(client).first_byte for client in others) - start >= 4 * budget
        assert total(front.policy, "login", "raises")
    assert re.search(r"\[error\].*\[login\].* for large requests has risen", front.log)


def test_a_fixed_budgets_misses_are_logged_as_errors(tmp_path, upstream):
    with make_front(tmp_path, upstream.address, "budget = 5ms\nrise = no").serving() as front:
        at_once(front.port, ["/?work=.01"] * 60)
    assert re.search(r"\[error\].*fixedtime: \[login\] missed its deadline", front.log)


def test_per_unit_counts_the_bodys_bytes(tmp_path, upstream):
    front = make_front(tmp_path, upstream.address, "budget = 20ms\nper_unit = 10us")
    with front.serving():
        assert fetch(front.port, "/", "POST", body=bytes(20_000))[1] >= 0.22


def test_one_slow_request_delays_nobody_else(tmp_path, upstream):
    with make_front(tmp_path, upstream.address, "budget = 200ms").serving() as front:
        gate = upstream.gate("slow")
        slow = send(front.port, "/?gate=slow")
        time.sleep(0.85)
        assert fetch(front.port, "/")[1] < 0.8
        gate.set()
        assert receive(slow).status == 200
        assert not total(front.policy, "login", "raises")


def at_once(port, paths):
    """The seconds that each request takes."""
    clients, seconds = {connect(port): path for path in paths}, {}
    for client, path in clients.items():
        seconds[client] = -time.monotonic()
        client.sendall(request(path))
    waiting = set(clients)
    while waiting:
        ready, now = select.select(waiting, [], [])[0], time.monotonic()
        for client in ready:
            seconds[client] += now
            waiting.remove(client)
    assert {receive(client).status for client in clients} == {200}
    return list(seconds.values())


def one_by_one(port, paths):
    return [fetch(port, path)[1] for path in paths]


def diluted(port, paths):
    return [at_once(port, ["/"] * 19) and fetch(port, path)[1] for path in paths]


def fifty_at_once(port, paths):
    return [each for i in range(0, len(paths), 50) for each in at_once(port, paths[i : i + 50])]


def telling(seconds_of, classes, probes, budget):
    """Sends pairs of probes, one of each class. Both count if they are half a budget apart."""
    seconds = seconds_of([each for _ in range(probes // 2) for each in random.sample(classes, 2)])
    pairs = zip(seconds[::2], seconds[1::2], strict=True)
    return 2 * sum(abs(first - second) > budget / 2 for first, second in pairs)


@pytest.mark.timing
@pytest.mark.parametrize(
    "observer",
    [
        fifty_at_once,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (one_by_one, diluted)),
    ],
)
def test_few_probes_tell_a_class_that_overruns(tmp_path, upstream, observer):
    def count(rise, probes):
        keys = f"budget = {BUDGET}s\nrise = {rise}"
        with make_front(tmp_path, upstream.address, keys, workers=2).serving() as front:
            classes = ["/", f"/?work={3.5 * BUDGET}"]
            told = telling(lambda paths: observer(front.port, paths), classes, probes, BUDGET)
        print(f"\nrise = {rise}: {told} of {probes} probes tell")
        return told

    assert count("no", 50) > 25
    assert count("yes", PROBES) <= TELLING


class Relay(socketserver.StreamRequestHandler):
    """Accepts any mail, after the server's `delay`."""

    disable_nagle_algorithm = True

    def handle(self):
        self.wfile.write(b"220 relay\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
                time.sleep(self.server.delay)
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


@contextlib.contextmanager
def django_with_relay(folder, prefix=()):
    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.delay, port = 0, free_port()
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        command = [sys.executable, SOURCES / "reset.py", folder, port, relay.server_address[1]]
        with running([*prefix, *command], port):
            yield relay, f"127.0.0.1:{port}"
        relay.shutdown()


def reset(port, user):
    token = "t" * 32
    body = f"csrfmiddlewaretoken={token}&email={user}@example.org".encode()
    cookie = f"Cookie: csrftoken={token}"
    reply, seconds = fetch(port, "/password_reset/", "POST", headers=[cookie], body=body)
    assert reply.status == 302
    return seconds


@pytest.mark.timing
@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("django"), reason="install python3-django")
def test_djangos_reset_form_stays_closed_while_its_relay_slows_and_recovers(tmp_path):
    budget, told = 0.03, {"no": [], "yes": []}
    with django_with_relay(tmp_path) as (relay, address):
        for rise, probes in ("no", 20), ("yes", 50):
            front = make_front(tmp_path, address, f"budget = {budget}s\nrise = {rise}")

            def observer(users, front=front):
                return [reset(front.port, user) for user in users]

            with front.serving():
                reset(front.bare_port, "alice")
                for relay.delay in 0.004, 0.1, 0.004:
                    told[rise].append(telling(observer, ["alice", "bobby"], probes, budget))
    print(f"\nprobes that tell, at 4, 100 and 4 ms: {told}")
    assert told["no"][1] > 10
    assert sum(told["yes"]) <= TELLING
