# SPDX-License-Identifier: MIT
"""What need not wait: other methods, released statuses, and the site behind auth_request."""

import socket
import time

import pytest

from nginx.front import Front, Replies, Streams, connect, eventually, fetch, receive, request, send

BUDGET = 0.06
FILE = bytes(range(250)) * 80_000


@pytest.fixture(scope="module")
def front(tmp_path_factory, upstream, sanitized):
    """What [never] holds would outlast the client's patience."""
    folder = tmp_path_factory.mktemp("exemptions")
    (folder / "file").write_bytes(FILE)
    proxy = f"proxy_pass http://{upstream.address}"
    ask = "internal; proxy_pass_request_body off; proxy_set_header Content-Length '';"
    ask += f"{proxy}$request_uri;"
    locations = ""
    for section in "login", "never":
        locations += f"""
            location /{section}/form {{ fixedtime {section} methods=post,PUT; {proxy}; }}
            location /{section}/get {{ fixedtime {section} methods=GET; {proxy}; }}
            location /{section}/in {{ fixedtime {section} release=200,302; {proxy}; }}
            location /{section}/file {{ auth_request /{section}/ask; alias {folder}/file; }}
            location /{section}/ask {{ fixedtime {section} release=204; {ask} }}"""
    locations += f"""
        location /app {{ auth_request /login/ask; {proxy}; }}
        location /shut {{ auth_request /drop; empty_gif; }}
        location /drop {{ fixedtime login; return 444; }}
        location /single {{ auth_request /queued; empty_gif; }}
        location /queued {{ fixedtime single admit=1; {ask} }}"""
    policy = "[never]\nbudget = 600s\n"
    policy += "".join(f"[{name}]\nbudget = {BUDGET}s\nrise = no\n" for name in ("login", "single"))
    with Front(folder, policy, locations, sanitized).serving() as front:
        yield front


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/never/form", 200),
        ("POST", "/never/get", 200),
        ("POST", "/never/in", 200),
        ("POST", "/never/in?status=302", 302),
        ("GET", "/never/in?size=3000000", 200),
    ],
)
def test_what_is_exempt_does_not_wait(front, method, path, status):
    reply, _ = fetch(front.port, path, method)
    assert (reply.status, reply.whole) == (status, True)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/login/form", 200),
        ("PUT", "/login/form", 200),
        ("HEAD", "/login/get", 200),
        ("POST", "/login/in?status=401", 401),
        ("POST", "/login/in?then=close", 502),
        ("GET", "/login/file?status=401", 401),
        ("GET", "/login/file?status=403&work=.02", 403),
        ("GET", "/login/file?then=close", 500),
        ("GET", "/shut", None),
    ],
)
def test_the_rest_is_held(front, method, path, status):
    reply, seconds = fetch(front.port, path, method)
    assert (reply.status, seconds >= BUDGET) == (status, True)


def test_a_released_reply_leaves_its_connection_usable(front):
    with front.connect() as client:
        start, replies = time.monotonic(), Replies(client)
        client.sendall(request("/never/in") * 2 + request("/login/in?status=401"))
        *released, held = (replies.next() for _ in range(3))
    assert [reply.status for reply in (*released, held)] == [200, 200, 401]
    assert held.first_byte - start >= BUDGET


@pytest.mark.parametrize(
    ("path", "least"), [("/never/file?status=204", 0), ("/login/file", BUDGET)]
)
def test_a_site_behind_auth_request_serves_20_mb(front, path, least):
    reply, seconds = fetch(front.port, path)
    assert reply.body == FILE
    assert seconds >= least


def test_the_site_goes_on_only_at_the_deadline_and_with_its_body(front, upstream):
    start = time.monotonic()
    reply, _ = fetch(front.port, "/app?tag=app", "POST", body=FILE[:100_000])
    assert reply.body == FILE[:100_000]
    assert upstream.arrivals["app"][1] - start >= BUDGET
    with connect(front.h2_port) as client:
        streams = Streams(client)
        assert streams.collect(streams.open("/app", b"a=b"))[1:] == (200, b"a=b")


def test_a_half_close_does_not_show_whether_the_question_was_answered(front):
    for work in 0, 0.03:
        start = time.monotonic()
        client = send(front.port, f"/login/file?status=401&work={work}")
        time.sleep(0.01)
        client.shutdown(socket.SHUT_WR)
        reply = receive(client)
        assert (reply.status, reply.first_byte - start >= BUDGET) == (401, True)


def test_questions_queue_and_a_client_may_leave_the_queue(front, upstream):
    gate, start = upstream.gate("question"), time.monotonic()
    clients = [send(front.port, "/single?gate=question&tag=question") for _ in range(2)]
    eventually(lambda: upstream.arrivals["question"])
    send(front.port, "/single?tag=question").close()
    for _ in range(2):
        fetch(front.port, "/never/form")
    gate.set()
    assert max(receive(client).first_byte for client in clients) - start >= 2 * BUDGET
    assert len(upstream.arrivals["question"]) == 2
