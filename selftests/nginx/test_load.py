# SPDX-License-Identifier: MIT
"""What one worker can hold at once, and what that costs its other clients."""

import contextlib
import os
import random
import resource
import selectors
import socket
import struct
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from harness.servers import total
from harness.support import FIXEDTIME
from nginx.front import Front, Replies, connect, fetch, request, resident_kib

pytestmark = [pytest.mark.timing, pytest.mark.slow]

SO_TIMESTAMPNS = 35
HELD = 1000
BASIC = "auth_basic test; auth_basic_user_file users; empty_gif;"
STRANGER = request("/login", headers=["Authorization: Basic Ym9iYnk6d3Jvbmc="])  # bobby:wrong


@pytest.fixture(autouse=True)
def descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def arrival_ns(client):
    """The kernel's stamp, so that the test need not read a thousand replies as they come."""
    data, ((_, _, stamp),), _, _ = client.recvmsg(4096, 64)
    assert data.startswith(b"HTTP/1.1 401")
    seconds, ns = struct.unpack("qq", stamp)
    return seconds * 10**9 + ns


def probe(port, seconds):
    """The milliseconds that each request to the unprotected location takes."""
    end, taken = time.monotonic() + seconds, []
    with connect(port) as client:
        replies = Replies(client)
        while (start := time.monotonic()) < end:
            client.sendall(request("/open"))
            taken.append((replies.next().first_byte - start) * 1e3)
            time.sleep(random.uniform(0.001, 0.003))
    return taken


def spread(values):
    return "median {:.3f}, 99th percentile {:.3f}, most {:.3f} ms".format(
        *np.percentile(values, [50, 99, 100])
    )


@pytest.mark.parametrize("spacing_s", [0.0005, 0], ids=["2000 a second", "in one burst"])
def test_one_worker_holds_a_thousand_replies_and_serves_others(tmp_path, spacing_s):
    locations = f"""location /login {{ fixedtime login admit={HELD} queue=0; {BASIC} }}
        location /open {{ return 200; }}"""
    front = Front(tmp_path, "[login]\nbudget = 1s\n", locations)
    with front.serving(), contextlib.ExitStack() as stack:
        (worker,) = front.worker_pids()
        idle_kib, sent_ns = resident_kib(worker), []
        clients = [stack.enter_context(front.connect()) for _ in range(HELD)]
        start = time.monotonic()
        for index, client in enumerate(clients):
            client.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            time.sleep(max(0, start + index * spacing_s - time.monotonic()) if spacing_s else 0)
            sent_ns.append(time.time_ns())
            client.sendall(STRANGER)
        others = probe(front.port, 0.2)
        held_kib = resident_kib(worker) - idle_kib
        others += probe(front.port, 0.9)
        arrivals_ns = [arrival_ns(client) for client in clients]
        overtimes = total(front.policy, "login", "overtimes")

    late_ms = (np.array(arrivals_ns) - sent_ns) / 1e6 - 1000
    print(f"\n{HELD} held in {held_kib} KiB; {overtimes} overtimes; late by {spread(late_ms)}")
    print(f"another location, {len(others)} requests: {spread(others)}")
    assert min(arrivals_ns) > max(sent_ns)
    assert late_ms.min() >= 0
    assert np.percentile(others, 99) < 5


def logins_a_second(port, clients, seconds=2):
    """Each client sends its next login as soon as it has a reply."""
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        for client in [stack.enter_context(connect(port)) for _ in range(clients)]:
            selector.register(client, selectors.EVENT_READ)
            client.sendall(STRANGER)
        start, count = time.monotonic(), 0
        while time.monotonic() - start < seconds:
            for key, _ in selector.select():
                count += key.fileobj.recv(4096).startswith(b"HTTP/1.1 401")
                key.fileobj.sendall(STRANGER)
        return count / (time.monotonic() - start)


def test_a_held_reply_takes_no_worker_as_a_spinning_hook_does(tmp_path):
    policy = "[login]\nbudget = 20ms\n[hook]\npreset = nginx-auth-basic\nbudget = 20ms\n"
    locations = f"""location /login {{ fixedtime login admit={HELD}; {BASIC} }}
        location /open {{ return 200; }}"""
    front, figures = Front(tmp_path, policy, locations), {}
    hooked = [FIXEDTIME, "run", "--policy", front.policy, "--"]
    ways = {"module": ([], front.port, 100), "hook": (hooked, front.bare_port, 4)}
    for name, (prefix, port, clients) in ways.items():
        with front.serving(prefix):
            rate = logins_a_second(port, clients)
            time.sleep(0.2)
            with connect(port) as client:
                client.sendall(STRANGER * 50)
                others = probe(port, 0.9)
        print(f"\n{name}: {rate:,.0f} logins a second; beside logins, {spread(others)}")
        figures[name] = rate, np.median(others)
    assert figures["module"][0] > 10 * figures["hook"][0]
    assert figures["module"][1] < 5 < figures["hook"][1]


@pytest.fixture
def site(tmp_path, request):
    """The defaults, or the test's parameters, with nginx's other server as the application."""
    front = Front(tmp_path, "[login]\nbudget = 50ms\n", "")
    front.configure(f"""
        location /login {{
            fixedtime login {getattr(request, "param", "")};
            proxy_pass http://127.0.0.1:{front.bare_port}/refuse;
        }}
        location /refuse {{ return 401; }}
        location /page.html {{ gzip on; }}""")
    with front.serving():
        yield front


def test_by_default_100_clients_get_1000_replies_a_second(site):
    rate = logins_a_second(site.port, 100)
    print(f"\n{rate:,.0f} logins a second")
    assert rate > 1000


def logins_beside(port, other, *arguments):
    """The seconds that each of 100 logins takes while another process runs `other`."""
    with ProcessPoolExecutor(1) as pool:
        running = pool.submit(other, port, *arguments)
        time.sleep(0.5)
        logins = [fetch(port, "/login", source="127.0.0.2") for _ in range(100)]
        assert not running.done()
        running.result()
    assert {reply.status for reply, _ in logins} == {401}
    seconds = np.array([seconds for _, seconds in logins])
    print(f"\nanother client's logins: {spread(seconds * 1e3)}")
    return seconds


def test_a_flood_leaves_another_clients_logins_within_two_budgets(site):
    assert sum(logins_beside(site.port, logins_a_second, 500, 7) <= 0.1) >= 99


def download(port, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        assert fetch(port, "/page.html", headers=["Accept-Encoding: gzip"])[0].whole


def test_a_busy_worker_does_not_make_logins_late(site):
    (site.folder / "page.html").write_text(os.urandom(150_000).hex())
    logins_beside(site.port, download, 8)
    overtimes = total(site.policy, "login", "overtimes")
    print(f"{overtimes} overtimes")
    assert overtimes <= 5
