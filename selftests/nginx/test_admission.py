# SPDX-License-Identifier: MIT
"""Places and the queue, across workers, reloads and crashes."""

import contextlib
import os
import select
import signal
import time

import h2.settings
import pytest

from harness.servers import total
from nginx.front import (
    Front,
    Streams,
    connect,
    eventually,
    fetch,
    receive,
    request,
    resident_kib,
    send,
)

BUDGET = 0.1
POLICY = f"[login]\nbudget = {BUDGET}s\nrise = no\n"


@pytest.fixture
def make_front(tmp_path, upstream, sanitized):
    def make(limits, **options):
        locations = f"""
            location /login {{ fixedtime login {limits}; proxy_pass http://{upstream.address}; }}
            location /also {{ fixedtime login; proxy_pass http://{upstream.address}; }}
            location /guarded {{ auth_request /also; empty_gif; }}
            location /file {{ fixedtime login; }}
            error_page 500 503 = @backup;
            location @backup {{ proxy_pass http://{upstream.address}; }}
            location /open {{ return 200 $pid; }}"""
        front = Front(tmp_path, POLICY, locations, sanitized, **options)
        front.locations = locations
        upstream.arrivals.clear()
        upstream.gates.clear()
        return front

    return make


@pytest.fixture
def full(make_front, upstream):
    with make_front("admit=1 queue=0").serving() as front:
        gate = upstream.gate("first")
        first = send(front.port, "/login?gate=first")
        eventually(lambda: upstream.arrivals[None])
        yield front
        gate.set()
        assert receive(first).status == 200


def first_to_answer(clients):
    client = select.select(clients, [], [], 120)[0][0]
    clients.remove(client)
    return receive(client)


@pytest.mark.parametrize(("limits", "places", "workers"), [("admit=1", 1, 1), ("admit=2", 2, 3)])
def test_a_place_is_kept_until_the_deadline(make_front, upstream, limits, places, workers):
    with make_front(limits, workers=workers).serving() as front:
        start = time.monotonic()
        clients = [send(front.port, path) for path in ("/login", "/also") * 2 * places]
        assert [receive(client).status for client in clients] == [200] * 4 * places
    for position, arrival in enumerate(sorted(upstream.arrivals[None])):
        assert arrival - start >= position // places * BUDGET


@pytest.mark.parametrize(("limits", "count"), [("", 80), ("admit=90", 90)])
def test_admitted_requests_work_side_by_side(make_front, upstream, limits, count):
    with make_front(limits).serving() as front:
        gate = upstream.gate("all")
        clients = [send(front.port, "/login?gate=all") for _ in range(count)]
        eventually(lambda: len(upstream.arrivals[None]) == count)
        assert fetch(front.port, "/open")[0].status == 200
        gate.set()
        assert {receive(client).status for client in clients} == {200}


def test_a_full_queue_refuses_without_waiting(make_front, upstream):
    with make_front("admit=1 queue=2", workers=2).serving() as front:
        gate = upstream.gate("first")
        clients = [send(front.port, "/login?gate=first") for _ in range(5)]
        assert [first_to_answer(clients).status for _ in range(2)] == [503, 503]
        gate.set()
        assert [receive(client).status for client in clients] == [200] * 3
    assert "its queue is full" in front.log


def test_a_refusal_runs_no_error_page_and_is_logged_once_a_second(full, upstream):
    start = time.monotonic()
    assert {fetch(full.port, path)[0].status for path in ("/login", "/guarded") * 25} == {503}
    assert 1 <= full.log.count("[error]") <= time.monotonic() - start + 2
    assert len(upstream.arrivals[None]) == 1


def test_a_flood_of_refusals_is_slowed(full):
    start = time.monotonic()
    clients = [send(full.port, path) for path in ("/login", "/guarded") * 125]
    for client in clients[-4:]:
        client.close()
    assert {receive(client).status for client in clients[:-4]} == {503}
    assert time.monotonic() - start > 0.24  # nginx counts whole milliseconds


def test_by_default_a_flood_takes_only_its_own_places(make_front, upstream):
    with make_front("queue=2", workers=2).serving() as front:
        gate = upstream.gate("flood")
        flood = [send(front.port, "/login?gate=flood&tag=flood") for _ in range(80 + 2 + 1)]
        assert first_to_answer(flood).status == 503
        assert fetch(front.port, "/login", source="127.0.0.2")[0].status == 200
        assert eventually(lambda: len(upstream.arrivals["flood"]) == 80)
        gate.set()
        assert {receive(client).status for client in flood} == {200}


def test_another_client_enters_a_full_queue_and_goes_first(make_front, upstream):
    with make_front("admit=1 queue=3", workers=2).serving() as front:
        gate = upstream.gate("flood")
        flood = [send(front.port, "/login?gate=flood&tag=flood") for _ in range(5)]
        assert first_to_answer(flood).status == 503
        other = send(front.port, "/login?tag=other", source="127.0.0.2")
        assert first_to_answer(flood).status == 503
        gate.set()
        assert [receive(client).status for client in [other, *flood]] == [200] * 4
    assert upstream.arrivals["other"][0] < upstream.arrivals["flood"][1]


def test_unread_replies_count_against_their_client(make_front):
    with make_front("").serving() as front, contextlib.ExitStack() as stack:
        (front.folder / "file").write_bytes(bytes(900_000))
        (worker,) = front.worker_pids()
        idle_kib = resident_kib(worker)
        for _ in range(2):
            streams = Streams(stack.enter_context(connect(front.h2_port)))
            streams.state.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
            for _ in range(80):
                streams.open("/file")
        eventually(lambda: fetch(front.port, "/login")[0].status == 503)
        assert fetch(front.port, "/file", source="127.0.0.2")[0].body == bytes(900_000)
        assert resident_kib(worker) - idle_kib < 50_000  # whole copies would take 140,000
        stack.close()
        eventually(lambda: fetch(front.port, "/login")[0].status == 200)


def test_a_client_that_leaves_keeps_its_place_but_not_its_turn(make_front, upstream):
    with make_front("admit=1").serving() as front:
        start = time.monotonic()
        gate = upstream.gate("left")
        with send(front.port, "/login?gate=left&tag=first"):
            eventually(lambda: upstream.arrivals["first"])
            send(front.port, "/login?tag=queued").close()
        last = send(front.port, "/login?tag=last")
        for _ in range(2):
            fetch(front.port, "/open")
        assert not upstream.arrivals["last"]
        gate.set()
        assert receive(last).first_byte - start >= 2 * BUDGET
    assert not upstream.arrivals["queued"]


def test_a_slow_client_takes_no_place(make_front):
    with make_front("admit=1 queue=0").serving() as front, front.connect() as slow:
        slow.sendall(request("/login", "POST", body=b"user=alice")[:-1])
        assert fetch(front.port, "/login")[0].status == 200


def test_a_reload_loses_no_request_and_frees_no_place(make_front, upstream):
    with make_front("admit=1").serving() as front:
        gate, old = upstream.gate("old"), front.worker_pids()
        clients = [send(front.port, "/login?gate=old&tag=old") for _ in range(3)]
        eventually(lambda: upstream.arrivals["old"])
        for _ in range(2):
            fetch(front.port, "/open")

        front.policy.write_text("[added]\nbudget = 150ms\n" + POLICY)
        front.configure(front.locations + "location /added { fixedtime added; return 200; }")
        front.master.send_signal(signal.SIGHUP)
        eventually(lambda: "shutting down" in open(f"/proc/{min(old)}/cmdline").read())  # noqa: SIM115
        clients.append(send(front.port, "/login?tag=new"))
        reply, seconds = fetch(front.port, "/added")
        assert (reply.status, seconds >= 0.15) == (200, True)
        assert not upstream.arrivals["new"]

        gate.set()
        assert [receive(client).status for client in clients] == [200] * 4
        assert upstream.arrivals["new"][0] > upstream.arrivals["old"][2]
        eventually(lambda: not old & front.worker_pids())


def test_a_dead_workers_place_is_freed(make_front, upstream):
    with make_front("admit=1").serving(crashes=True) as front:
        upstream.gate("never")
        (old,) = front.worker_pids()
        with send(front.port, "/login?gate=never&tag=lost"):
            eventually(lambda: upstream.arrivals["lost"])
            # After a reload, no new worker takes over the dead one's row.
            front.master.send_signal(signal.SIGHUP)
            eventually(lambda: len(front.worker_pids()) == 2)
            os.kill(old, signal.SIGKILL)
            eventually(lambda: old not in front.worker_pids())
        assert fetch(front.port, "/login")[0].status == 200
        upstream.gate("never").set()


def test_max_overtimes_refuses_in_every_worker(make_front):
    front = make_front("", workers=2)
    front.policy.write_text("[login]\nbudget = 5ms\nmax_overtimes = 1\n")
    with front.serving():
        assert fetch(front.port, "/login?work=.01")[0].status == 200
        assert {fetch(front.port, "/login")[0].status for _ in range(10)} == {503}
        if not front.sanitized:
            assert total(front.policy, "login", "refusals") == 10
    assert "is refused after 1 overtimes" in front.log
