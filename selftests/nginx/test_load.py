# SPDX-License-Identifier: MIT
"""What one worker can hold at once, and what that costs its other clients."""

import contextlib
import random
import re
import resource
import selectors
import socket
import struct
import time
from pathlib import Path

import numpy as np
import pytest

from harness.servers import total
from harness.support import FIXEDTIME
from nginx.front import Front, Replies, connect, request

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


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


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
                assert key.fileobj.recv(4096).startswith(b"HTTP/1.1 401")
                key.fileobj.sendall(STRANGER)
                count += 1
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
