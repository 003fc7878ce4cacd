# SPDX-License-Identifier: MIT
"""Nothing of a protected location's reply comes before the deadline, and all of it comes then."""

import contextlib
import gzip
import socket
import struct
import time

import pytest

from harness.servers import free_port
from nginx.front import (
    Front,
    Replies,
    Streams,
    basic,
    connect,
    eventually,
    fetch,
    receive,
    request,
    send,
)

BUDGET = 0.06
PAGE = b"a line of a page\n" * 10_000


@pytest.fixture(scope="module")
def front(tmp_path_factory, upstream, sanitized):
    folder = tmp_path_factory.mktemp("holding")
    (folder / "page.html").write_bytes(PAGE)
    (folder / "include.html").write_text('<!--# include virtual="/open?size=9" --> and the rest')
    proxy = f"proxy_pass http://{upstream.address};"
    protected = {
        "/proxy": proxy,
        "/unbuffered": f"{proxy} proxy_buffering off; proxy_request_buffering off;",
        "/cached": f"{proxy} proxy_cache pages; proxy_cache_valid 1h;",
        "/gzip": f"{proxy} gzip on;",
        "/down": f"proxy_pass http://127.0.0.1:{free_port()};",
        "/timeout": f"{proxy} proxy_read_timeout 10ms;",
        "/fastcgi": f"fastcgi_pass {upstream.address};",
        "/uwsgi": f"uwsgi_pass {upstream.address};",
        "/basic": "auth_basic test; auth_basic_user_file users; empty_gif;",
        "/delegated": "auth_request /ask; empty_gif;",
        "/mirrored": "mirror /open; empty_gif;",
        "/return": "if ($arg_token = right) { return 200 yes; } return 403;",
        "/drop": "return 444;",
        "/denied": "deny all;",
        "/methods": "limit_except GET { deny all; } empty_gif;",
        "/rewrite": "rewrite ^ /open last;",
        "/tried": "try_files /absent @named;",
        "/intercepted": f"{proxy} proxy_intercept_errors on; error_page 401 = /open?$args&;",
        "/page.html": "sendfile on;",
        "/threaded": f"aio threads; alias {folder}/page.html;",
        "/include.html": "ssi on;",
        "/outer": "location /outer/inner { return 200 inner; }",
        "/sampled": f"mirror /refuse; {proxy}",
        "/halted": f"mirror /halt; {proxy}",
        "/kept": "proxy_pass http://kept; proxy_http_version 1.1; proxy_set_header Connection '';",
        "/files/": "dav_methods PUT; create_full_put_path on;",
        "/strict": f"client_max_body_size 4; error_page 400 413 = @served; {proxy}",
    }
    locations = "".join(
        f"location {path} {{ fixedtime login admit=100; {text} }}\n"
        for path, text in protected.items()
    )
    locations += f"""
        location /small {{ fixedtime login buffer=4k; {proxy} }}
        location /large {{ fixedtime login buffer=8m; {proxy} }}
        location /tiny {{ client_max_body_size 1; error_page 413 /return; }}
        location /shallow {{ fixedtime login buffer=4k; alias {folder}/page.html; gzip on; }}
        location /direct {{ fixedtime login buffer=4k; {proxy} proxy_buffering off; }}
        location /endless {{ fixedtime login buffer=4k; {proxy} proxy_max_temp_file_size 0; }}
        location /misplaced {{ mirror /proxy; empty_gif; }}
        location = /halt {{ proxy_pass http://{upstream.address}/?work=.02&then=close&;
            error_page 502 = /drop; }}
        location /refuse {{ return 400; }}
        location @served {{ return 200; }}
        location /ask {{ proxy_pass http://{upstream.address}/?status=401; }}
        location /open {{ {proxy} }}
        location @named {{ {proxy} }}"""
    http = f"""proxy_cache_path cache keys_zone=pages:1m; proxy_cache_key $server_port$request_uri;
        upstream kept {{ server {upstream.address}; keepalive 2; }}"""
    policy = f"[login]\nbudget = {BUDGET}s\nrise = no\n"
    with Front(folder, policy, locations, sanitized, http=http).serving() as front:
        yield front


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/proxy", {}, 200),
        ("/proxy?size=0", {}, 200),
        ("/proxy?size=900000", {}, 200),
        ("/proxy?then=eof", {}, 200),
        ("/proxy?status=204&size=0", {}, 204),
        ("/proxy?status=500", {}, 500),
        ("/proxy?then=close", {}, 502),
        ("/proxy?then=cut", {}, 200),
        ("/proxy?accel=/open", {}, 200),
        ("/proxy", {"method": "HEAD"}, 200),
        ("/proxy", {"method": "POST", "body": PAGE}, 200),
        ("/unbuffered", {"method": "POST", "body": PAGE}, 200),
        ("/unbuffered?then=cut", {}, 200),
        ("/cached", {}, 200),
        ("/cached", {"method": "HEAD"}, 200),
        ("/down", {}, 502),
        ("/timeout?work=2", {}, 504),
        ("/fastcgi", {}, 401),
        ("/uwsgi", {}, 401),
        ("/basic", basic("alice:correct horse"), 200),
        ("/basic", basic("alice:wrong"), 401),
        ("/basic", basic("bobby:wrong"), 401),
        ("/delegated", {}, 401),
        ("/mirrored", {}, 200),
        ("/return?token=right", {}, 200),
        ("/return", {"method": "POST", "body": b"unread"}, 403),
        ("/drop", {}, None),
        ("/denied", {}, 403),
        ("/methods", {"method": "POST"}, 403),
        ("/rewrite", {}, 200),
        ("/tried", {}, 200),
        ("/intercepted?status=401", {}, 401),
        ("/page.html", {}, 200),
        ("/page.html", {"headers": ["Range: bytes=5-9"]}, 206),
        ("/page.html", {"headers": ["Range: bytes=999999-"]}, 416),
        ("/page.html", {"headers": ["If-None-Match: *"]}, 304),
        ("/page.html", {"headers": ['If-Match: "other"']}, 412),
        ("/threaded", {}, 200),
        ("/include.html", {}, 200),
        ("/outer/inner", {}, 200),
        ("/small?size=4096", {}, 200),
        ("/small?size=4097", {}, 200),
        ("/small?size=3000000", {}, 200),
        ("/small?size=90000&then=eof", {}, 200),
        ("/direct?size=3000000", {}, 200),
        ("/shallow", {}, 200),
        ("/shallow", {"headers": ["Accept-Encoding: gzip"]}, 200),
    ],
)
def test_a_reply_is_held_and_unchanged(front, path, options, status):
    held, seconds = fetch(front.port, path, **options)
    bare, _ = fetch(front.bare_port, path, **options)
    assert seconds >= BUDGET
    assert held.status == bare.status == status
    if status and not bare.whole:
        bare.headers["Connection"] = "close"  # nginx knows by the deadline that it will close
    assert (held.headers, held.body, held.whole) == (bare.headers, bare.body, bare.whole)


def test_a_compressed_reply_is_held(front):
    reply, seconds = fetch(
        front.port, "/gzip", "POST", headers=["Accept-Encoding: gzip"], body=PAGE
    )
    assert seconds >= BUDGET
    assert gzip.decompress(reply.body) == PAGE


def test_a_reply_with_no_header_is_held(front):
    start = time.monotonic()
    with send(front.port, "/proxy?then=garble") as client:
        assert client.recv(8) == b"nonsense"
    assert time.monotonic() - start >= BUDGET


def test_tls_sends_no_record_early(front):
    client = front.connect(front.tls_port)
    start = time.monotonic()
    client.sendall(request("/proxy", "POST", body=PAGE))
    reply = receive(client)
    assert reply.first_byte - start >= BUDGET
    assert reply.body == PAGE


def test_the_clock_starts_at_the_last_byte(front):
    text = request("/proxy", "POST", body=b"user=alice")
    client = front.connect()
    for part in text[:20], text[20:-1]:
        client.sendall(part)
        time.sleep(0.7 * BUDGET)
    start = time.monotonic()
    client.sendall(text[-1:])
    reply = receive(client)
    assert reply.first_byte - start >= BUDGET
    assert reply.body == b"user=alice"


def test_a_chunked_body_and_an_expectation_are_met_before_the_clock_starts(front):
    headers = ["Expect: 100-continue", "Transfer-Encoding: chunked"]
    client = send(front.port, "/proxy", method="POST", headers=headers)
    assert client.recv(100).startswith(b"HTTP/1.1 100")
    client.sendall(b"2\r\nab\r\n")
    time.sleep(BUDGET / 2)
    start = time.monotonic()
    client.sendall(b"0\r\n\r\n")
    reply = receive(client)
    assert (reply.body, reply.first_byte - start >= BUDGET) == (b"ab", True)


def test_a_reply_reaches_a_client_that_reads_slowly(front):
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", front.port))
        client.sendall(request("/large?size=6000000") + request("/proxy"))
        client.recv(1, socket.MSG_PEEK)
        assert fetch(front.port, "/proxy")[0].status == 200
        replies = Replies(client)
        assert [len(replies.next().body) for _ in range(2)] == [6_000_000, 5]


def test_an_error_page_is_held_while_the_body_is_discarded(front):
    with front.connect() as client:
        start, replies = time.monotonic(), Replies(client)
        text = request("/tiny", "POST", body=b"too long")
        client.sendall(text[:-1])
        time.sleep(BUDGET / 4)
        client.sendall(text[-1:])
        reply = replies.next()
    assert (reply.status, reply.first_byte - start >= BUDGET) == (403, True)


def test_pipelined_requests_are_each_held_in_turn(front):
    with front.connect() as client:
        start = time.monotonic()
        client.sendall(request("/proxy?size=1") + request("/open?size=2"))
        time.sleep(BUDGET / 4)
        client.sendall(request("/proxy?size=3"))
        replies = Replies(client)
        for size, budgets in (1, 1), (2, 1), (3, 2):
            reply = replies.next()
            assert len(reply.body) == size
            assert reply.first_byte - start >= budgets * BUDGET


def test_late_work_waits_for_the_next_rung(front):
    assert fetch(front.port, f"/proxy?work={1.1 * BUDGET}")[1] >= 2 * BUDGET


@pytest.mark.parametrize(
    "path", ["/proxy?work=0", "/proxy?work=.03", "/intercepted?status=401", "/sampled?work=.03"]
)
def test_a_half_close_does_not_show_whether_the_work_has_ended(front, path):
    start = time.monotonic()
    client = send(front.port, path)
    time.sleep(0.01)
    client.shutdown(socket.SHUT_WR)
    reply = receive(client)
    assert reply.first_byte - start >= BUDGET
    assert reply.body == b"01234"


def test_without_the_module_a_half_close_does_show_it(front, upstream):
    gate = upstream.gate("half")
    client = send(front.bare_port, "/proxy?gate=half")
    client.shutdown(socket.SHUT_WR)
    assert receive(client).status is None
    gate.set()


def test_clients_that_reset_leave_the_worker_sound(front):
    for path in "/proxy", "/proxy?work=.03", "/drop", "/include.html", "/small?size=900000":
        with send(front.port, path) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            time.sleep(0.005)
    assert fetch(front.port, "/proxy?work=.03")[0].status == 200


def test_an_upgrade_is_refused_at_the_deadline(front):
    reply, seconds = fetch(front.port, "/proxy?status=101", headers=["Upgrade: websocket"])
    assert (reply.status, reply.whole, seconds >= BUDGET) == (502, True, True)
    assert "upgraded connection" in front.log


@pytest.mark.parametrize("path", ["/small", "/direct"])
def test_a_reply_over_its_buffer_is_held_until_its_last_byte(front, path):
    assert fetch(front.port, f"{path}?size=300000&tail={1.1 * BUDGET}")[1] >= 2 * BUDGET


def test_a_reply_that_nginx_cannot_store_goes_on_after_the_deadline(front):
    start = time.monotonic()
    with send(front.port, "/endless?size=4000&then=stream") as client:
        client.recv(1)
        assert time.monotonic() - start >= BUDGET
        with client.makefile("rb") as stream:
            assert len(stream.read(1_000_000)) == 1_000_000


def test_a_mirror_is_part_of_the_work(front):
    """The connection's next request waits for it."""
    assert fetch(front.port, f"/mirrored?work={1.1 * BUDGET}")[1] >= 2 * BUDGET


def test_a_mirror_that_drops_the_connection_does_not_race_the_reply(front):
    assert {fetch(front.port, f"/halted?work={work}")[0].status for work in (0, 0.04)} == {None}


def test_interim_replies_are_skipped_on_a_kept_connection(front):
    for interim in "103", "100+102+103", "":
        reply, seconds = fetch(front.port, f"/kept?interim={interim}&status=401&then=again")
        assert (reply.status, reply.body) == (401, b"01234")
        assert BUDGET <= seconds < 30  # nginx would wait a minute for the upstream to close


@pytest.mark.parametrize("size", [100, 200_000])
def test_webdav_stores_an_upload(front, size):
    reply, seconds = fetch(front.port, f"/files/{size}", "PUT", body=b"x" * size)
    assert (reply.status, seconds >= BUDGET) == (201, True)
    assert (front.folder / f"files/{size}").read_bytes() == b"x" * size


@pytest.mark.parametrize(
    ("field", "body", "status"),
    [
        ("Content-Length: 5", b"", 413),
        ("Transfer-Encoding: chunked", b"5\r\nhello", 413),
        ("Transfer-Encoding: chunked", b"nonsense\r\n", 400),
    ],
)
def test_a_bad_body_runs_no_error_page_unheld(front, field, body, status):
    def status_at(port):
        client = connect(port)
        client.sendall(request("/strict", "POST", [field]) + body)
        return receive(client).status

    assert (status_at(front.port), status_at(front.bare_port)) == (status, 200)


def test_no_other_subrequest_than_auth_requests_runs_unheld(front, upstream):
    assert fetch(front.port, "/misplaced?tag=misplaced")[0].status == 200
    eventually(lambda: "only auth_request's subrequest" in front.log)
    assert not upstream.arrivals["misplaced"]


@pytest.mark.parametrize(
    ("path", "sent", "status", "body"),
    [
        ("/proxy", b"user=alice", 200, b"user=alice"),
        ("/proxy?status=204&size=0", b"", 204, b""),
        ("/proxy?then=cut", b"", 200, b"0123"),
        ("/page.html", b"", 200, PAGE),
        ("/fastcgi", b"", 401, b"from FastCGI"),
        ("/small?size=200000", b"", 200, b"0123456789" * 20_000),
        ("/shallow", b"", 200, PAGE),
        ("/drop", b"", None, b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_http2_sends_no_frame_early(front, path, sent, status, body):
    with front.connect(front.tls_port, alpn="h2") as client:
        streams, start = Streams(client), time.monotonic()
        first, *reply = streams.collect(streams.open(path, sent))
    assert first - start >= BUDGET
    assert reply == [status, body]


def test_a_held_stream_does_not_hold_its_neighbours(front, upstream):
    gate = upstream.gate("neighbour")
    with connect(front.h2_port) as client:
        streams = Streams(client)
        held = streams.open("/proxy?gate=neighbour")
        assert streams.collect(streams.open("/open"))[1] == 200
        gate.set()
        assert streams.collect(held)[1] == 200


@pytest.mark.parametrize("closes", [False, True])
def test_http2_clients_that_give_up_leave_the_worker_sound(front, closes):
    with contextlib.closing(connect(front.h2_port)) as client:
        streams = Streams(client)
        paths = "/proxy", "/proxy?work=.03", "/drop", "/small?size=5000", "/include.html"
        numbers = [streams.open(path) for path in paths]
        time.sleep(0.01)
        if not closes:
            for number in numbers:
                streams.state.reset_stream(number)
            assert streams.collect(streams.open("/proxy?work=.03"))[1] == 200
    assert fetch(front.port, "/proxy?work=.03")[0].status == 200
