# SPDX-License-Identifier: MIT
"""In drawn configurations, drawn clients see the same, at the same time, whatever the work."""

import contextlib
import random
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from nginx.front import Front, Replies, Streams, connect, request

# The clients act midway through the long work. The margins are for a loaded machine.
BUDGET, LONG, TOLERANCE = 1.6, 0.6, 0.3
CASES = 30

CONTENTS = [
    "PROXY;",
    "PROXY; proxy_buffering off;",
    "PROXY; proxy_cache pages; proxy_cache_valid any 1h;",
    "PROXY; proxy_intercept_errors on; error_page 401 500 502 = /page;",
    "PROXY; proxy_intercept_errors on; error_page 401 =302 http://localhost/;",
    "PROXY; proxy_intercept_errors on; error_page 401 500 502 = @drop;",
    "try_files /absent @open;",
    "rewrite ^ /open last;",
    "error_page 418 = @open; return 418;",
    "auth_request /ask; alias PAGE;",
    "auth_request /ask; alias PAGE; aio threads;",
    "mirror /open; alias PAGE;",
    "ssi on; return 200 'a<!--# include virtual=\"/open?$args\" -->z';",
]
EXTRAS = [
    "gzip on; gzip_proxied any;",
    "sub_filter 345 x; sub_filter_once off;",
    "add_after_body /page;",
    "mirror /refuse;",
    "mirror /down;",
    "mirror /halt;",
    "sendfile on;",
    "keepalive_timeout 0;",
    "add_trailer Done yes;",
]


@dataclass
class Case:
    directives: str
    query: str  # with {} for the work's length
    method: str
    client: str


def draw(rng):
    buffer = rng.choice(["1m", "1m", "4k"])
    extras = " ".join(rng.sample(EXTRAS, rng.randrange(3)))
    directives = f"fixedtime login buffer={buffer}; {rng.choice(CONTENTS)} {extras}"
    if rng.random() < 0.15:
        directives = "auth_request /held; alias PAGE;"
    query = rng.choice(["work={}", "work={}", "tail={}"])
    query += f"&status={rng.choice([200, 200, 401, 500])}&size={rng.choice([9, 5000, 60_000])}"
    query += rng.choice(["", "", "&then=cut", "&then=close", "&then=eof", "&accel=/page"])
    return Case(directives, query, rng.choice(["GET", "POST", "HEAD"]), rng.choice(list(CLIENTS)))


def http1(client, path, method, more=b"", midway=lambda: None):
    """Yields the time and the content of each reply, and then of the close."""
    body = b"user=alice" * (method == "POST")
    fields = ["Accept-Encoding: gzip", *["Connection: close"] * (not more)]
    client.sendall(request(path, method, fields, body) + more)
    midway()
    replies = Replies(client)
    with replies.stream:
        for each in method, "GET", "GET":
            reply = replies.next(each)
            yield reply.first_byte, (reply.status, reply.headers, reply.body, reply.whole)


def half_closing(client, path, method):
    def midway():
        time.sleep(LONG / 2)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_WR)

    return http1(client, path, method, midway=midway)


def pipelining(client, path, method):
    return http1(client, path, method, request("/refuse", headers=["Connection: close"]))


def resetting(client, path, method):
    """It can see nothing afterwards, but it must not upset the worker or the other cases."""
    client.sendall(request(path, method))
    time.sleep(LONG / 2)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return []


def http2(client, path, method):
    streams = Streams(client)
    first, *reply = streams.collect(streams.open(path, b"user=alice" * (method == "POST")))
    return [(first, reply), (time.monotonic(), "ended")]


def http2_cancelling(client, path, method):
    """nginx closes a half-closed connection once its last stream has gone."""
    streams = Streams(client)
    number = streams.open(path)
    time.sleep(LONG / 2)
    streams.state.reset_stream(number)
    streams.flush()
    client.shutdown(socket.SHUT_WR)
    with contextlib.suppress(ConnectionResetError):
        while client.recv(1 << 16):
            pass
    return [(time.monotonic(), "closed")]


CLIENTS = {
    each.__name__: each
    for each in (http1, half_closing, pipelining, resetting, http2, http2_cancelling)
}


def make_front(folder, cases, upstream, sanitized):
    (folder / "page.html").write_bytes(b"0123456789" * 2000)
    locations = "".join(
        f"location = /{index}.html {{ {case.directives} }}\n" for index, case in enumerate(cases)
    )
    ask = "proxy_pass_request_body off; proxy_set_header Content-Length ''; PROXY$request_uri;"
    locations += f"""
        location /open {{ PROXY; }}
        location @open {{ PROXY; }}
        location /ask {{ {ask} }}
        location /held {{ fixedtime login; {ask} }}
        location /page {{ alias PAGE; }}
        location @drop {{ return 444; }}
        location /halt {{ PROXY/?work=.1&then=close&; error_page 502 = @drop; }}
        location /refuse {{ return 400; }}
        location /down {{ proxy_pass http://unix:{folder}/absent; }}"""
    locations = locations.replace("PROXY", f"proxy_pass http://{upstream.address}")
    locations = locations.replace("PAGE", f"{folder}/page.html")
    http = "proxy_cache_path cache keys_zone=pages:1m; default_type text/html;"
    return Front(
        folder, f"[login]\nbudget = {BUDGET}s\nrise = no\n", locations, sanitized, http=http
    )


def observe(cases, port, h2_port):
    """For each case: when its client saw things, and what, after short and after long work."""

    def one(index, work):
        case, source = cases[index], f"127.0.{1 + bool(work)}.{1 + index}"
        with connect(h2_port if "http2" in case.client else port, source) as client:
            start, path = time.monotonic(), f"/{index}.html?{case.query.format(work)}"
            seen = list(CLIENTS[case.client](client, path, case.method))
        return [when - start for when, _ in seen], [what for _, what in seen]

    with ThreadPoolExecutor(2 * len(cases)) as pool:
        pairs = [[pool.submit(one, i, work) for work in (0, LONG)] for i in range(len(cases))]
    return [[each.result() for each in pair] for pair in pairs]


def differ(short, long):
    gaps = [abs(one - other) for one, other in zip(short[0], long[0], strict=True)]
    return short[1] != long[1] or max(gaps, default=0) > TOLERANCE


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))]
)
def test_what_a_client_sees_and_when_does_not_follow_the_work(tmp_path, upstream, sanitized, seed):
    rng = random.Random(2 * seed + sanitized)
    cases = [draw(rng) for _ in range(CASES)]
    with make_front(tmp_path, cases, upstream, sanitized).serving() as front:
        held = observe(cases, front.port, front.h2_port)
    for case, (short, long) in zip(cases, held, strict=True):
        assert not differ(short, long), (case, short[0], long[0])
        assert all(BUDGET <= when < 2 * BUDGET for when in short[0] + long[0]), (case, short[0])


def test_without_the_module_it_does(tmp_path, upstream):
    rng = random.Random(0)
    cases = [each for each in (draw(rng) for _ in range(CASES)) if "http2" not in each.client]
    with make_front(tmp_path, cases, upstream, False).serving() as front:
        bare = observe(cases, front.bare_port, None)
    assert sum(differ(*pair) for pair in bare) >= len(cases) / 3
