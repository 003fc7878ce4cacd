# SPDX-License-Identifier: MIT
"""Whether a user exists shows in a login's time, and behind the module it does not."""

import os
import select
import signal
import socket
import time

import numpy as np
import pytest

from fixedtime.measure.loop import random_order
from harness.leakcheck import assert_bounded, assert_detected, joined
from nginx import stacks
from nginx.front import Front, Replies, Streams, connect, fetch, receive, request
from nginx.stacks import USERS, behind_nginx, form, gap_ns, measure

pytestmark = pytest.mark.timing

BOUND_NS = 50_000
PROCESSES = 2
# Of each class, for each process.
CONTROL, LOGINS, CLIENTS = 50, 500, 150


def over_fresh_processes(front, sample):
    parts = []
    for _ in range(PROCESSES):
        with front.serving():
            parts.append(sample())
    return joined(parts)


def interleave(each, seconds_of):
    classes = random_order(each)
    return classes, np.array([seconds_of(USERS[index]) for index in classes]) * 1e9


def test_a_gap_of_10_ms_falls_under_1_ms(tmp_path, upstream):
    locations = f"location / {{ fixedtime login; proxy_pass http://{upstream.address}; }}"
    front = Front(tmp_path, "[login]\nbudget = 25ms\n", locations)

    def sample(port, each):
        return interleave(each, lambda user: fetch(port, f"/?work={0.01 * (user == 'alice')}")[1])

    with front.serving():
        assert_detected("unprotected", *sample(front.bare_port, 100), names=USERS)
        assert_bounded("protected", *sample(front.port, 300), 1e6, USERS, processes=1)


@pytest.mark.parametrize("protocol", ["plain", "http/1.1", "h2"])
def test_a_workers_late_waking_does_not_show_within_the_headroom(tmp_path, protocol):
    budget, headroom = 0.48, 0.03
    locations = "location /open { empty_gif; } location /login { fixedtime login; empty_gif; }"
    front = Front(tmp_path, f"[login]\nbudget = {budget}s\n", locations)

    def seconds(pause):
        (worker,) = front.worker_pids()
        client = front.connect(protocol != "plain" and front.tls_port, protocol)
        streams, replies = Streams(client), Replies(client)

        def ask(path):
            return streams.open(path) if protocol == "h2" else client.sendall(request(path))

        def answered(asked):
            return streams.collect(asked)[0] if asked else replies.next().first_byte

        with client, replies.stream:
            answered(ask("/open"))
            time.sleep(0.02)  # until the worker waits for events
            os.kill(worker, signal.SIGSTOP)
            start, asked = time.monotonic(), ask("/login")
            time.sleep(pause)
            os.kill(worker, signal.SIGCONT)
            return answered(asked) - start

    with front.serving():
        assert budget <= min(seconds(0.02) for _ in range(3)) < budget + 0.01
        assert seconds(0.1) >= budget + 0.1 - headroom


def test_a_queue_does_not_add_up_the_time_that_each_reply_takes_to_send(tmp_path, upstream):
    budget, queued = 0.02, 60
    locations = f"location / {{ fixedtime login admit=1; proxy_pass http://{upstream.address}; }}"
    front = Front(tmp_path, f"[login]\nbudget = {budget}s\nrise = no\n", locations)
    with front.serving():
        clients = [front.connect() for _ in range(queued)]
        for client in clients:
            client.sendall(request("/"))
        moments = sorted(receive(client).first_byte for client in clients)
    # Over ten replies at a time, so that the client's own jitter counts for a tenth.
    steps = np.subtract(moments[10:], moments[:-10]) / 10
    print(f"\neach reply adds {(np.median(steps) - budget) * 1e6:.1f} us")
    assert abs(np.median(steps) - budget) < 15e-6


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/login", "/site"], ids=["release", "auth_request"])
def test_a_success_is_not_slowed_while_failures_show_nothing(tmp_path, upstream, path):
    held = f"fixedtime login release=200; proxy_pass http://{upstream.address}$request_uri;"
    locations = f"location /login {{ {held} }} location /site {{ auth_request /login; empty_gif; }}"
    front = Front(tmp_path, "[login]\nbudget = 25ms\n", locations)

    def failures(port, each):
        query = {"alice": "status=401&work=.01", "bobby": "status=401"}
        return interleave(each, lambda user: fetch(port, f"{path}?{query[user]}")[1])

    with front.serving():
        ports = dict(zip(USERS, (front.port, front.bare_port), strict=True))
        cost_ns = gap_ns(*interleave(200, lambda user: fetch(ports[user], path)[1]))
        print(f"\na success is {cost_ns / 1e3:.0f} us slower than without the module")
        assert cost_ns < 1e6
        assert_detected("unprotected", *failures(front.bare_port, CONTROL), names=USERS)
        assert_bounded("protected", *failures(front.port, 150), 2e5, USERS, processes=1)


@pytest.mark.slow
@pytest.mark.parametrize("stack", [stacks.fastapi, stacks.php, stacks.express, stacks.go])
def test_a_logins_gap_falls_under_50_us(tmp_path, stack):
    with behind_nginx(stack, tmp_path) as (front, path):
        with front.serving():
            before = measure(front, front.bare_port, path, CONTROL, "--expect", 401)
        after = over_fresh_processes(
            front, lambda: measure(front, front.port, path, LOGINS, "--expect", 401)
        )
    assert_detected("unprotected", *before, names=USERS)
    assert gap_ns(*before) > 5e6
    assert_bounded("protected", *after, BOUND_NS, USERS, processes=PROCESSES)


def timed(client, data, status, wait=lambda client: None):
    """The seconds from `data` to the first byte or the close."""
    start = time.monotonic()
    client.sendall(data)
    wait(client)
    reply = receive(client)
    assert reply.status in status
    return reply.first_byte - start


def slow_client(front, port, path, user):
    """Its pause and the hash together are longer than the budget."""
    text, client = request(path, "POST", body=form(user)), connect(port)
    client.sendall(text[:-1])
    time.sleep(0.018)
    return timed(client, text[-1:], [401])


def pipelining(front, port, path, user):
    """Times the reply from an unprotected location that follows the login's."""
    with connect(port) as client:
        replies, start = Replies(client), time.monotonic()
        client.sendall(request(path, "POST", body=form(user)) + request("/open"))
        first, second = replies.next(), replies.next()
    assert (first.status, second.status) == (401, 200)
    return second.first_byte - start


def upstream_error(front, port, path, user):
    return timed(connect(port), request(f"{path}&crash=1", "POST", body=form(user)), [502])


def early_close(front, port, path, user):
    """Closes its half of the connection midway through the hash."""

    def wait(client):
        select.select([client], [], [], stacks.HASH_S / 2)
        client.shutdown(socket.SHUT_WR)

    statuses = [401] if port == front.port else [401, None]
    seconds = timed(connect(port), request(path, "POST", body=form(user)), statuses, wait)
    time.sleep(0 if port == front.port else stacks.HASH_S)  # the dropped hash runs on
    return seconds


def http2_over_tls(front, port, path, user):
    tls_port = front.tls_port if port == front.port else front.bare_tls_port
    with front.connect(tls_port, "h2") as client:
        streams = Streams(client)
        streams.collect(streams.open("/open"))
        start = time.monotonic()
        first, status, _ = streams.collect(streams.open(path, form(user)))
    assert status == 401
    return first - start


@pytest.mark.slow
@pytest.mark.parametrize(
    "client", [slow_client, pipelining, upstream_error, early_close, http2_over_tls]
)
def test_no_kind_of_client_reopens_the_gap(tmp_path, client):
    with behind_nginx(stacks.go, tmp_path) as (front, path):

        def sample(port, each):
            return interleave(each, lambda user: client(front, port, path, user))

        with front.serving():
            before = sample(front.bare_port, CONTROL)
        after = over_fresh_processes(front, lambda: sample(front.port, CLIENTS))
    assert_detected("unprotected", *before, names=USERS)
    assert_bounded("protected", *after, 2 * BOUND_NS, USERS, processes=PROCESSES)


@pytest.mark.slow
def test_parallel_logins_cannot_push_the_upstream_past_the_budget(tmp_path):
    """Three hashes take longer than one budget. The control admits all three at once.

    Neither budget may rise, since a rise would hide the overruns that admission should prevent.
    """
    with behind_nginx(stacks.express, tmp_path) as (front, path), front.serving():

        def last_of_three(path, user):
            clients, start = [front.connect() for _ in range(3)], time.monotonic()
            for client in clients:
                client.sendall(request(path, "POST", body=form(user)))
            return max(receive(client).first_byte for client in clients) - start

        single, crowded = (path.replace("/login", name) for name in ("/single", "/crowded"))
        before = interleave(CONTROL, lambda user: last_of_three(crowded, user))
        after = interleave(75, lambda user: last_of_three(single, user))
    assert_detected("admit=3", *before, names=USERS)
    assert_bounded("admit=1", *after, 500_000, USERS, processes=1)


@pytest.mark.slow
def test_a_single_threaded_upstream_still_shows_its_work_to_a_bystander(tmp_path):
    with behind_nginx(stacks.express, tmp_path) as (front, path), front.serving():

        def watch(port, other, each):
            return measure(
                front, port, path, each, "--bystander", f"http://127.0.0.1:{port}{other}"
            )

        before, after = (watch(port, "/ping", 100) for port in (front.bare_port, front.port))
    assert_detected("unprotected", *before, names=USERS)
    assert_detected("protected", *after, names=USERS)
    assert gap_ns(*after) < 2 * gap_ns(*before)
