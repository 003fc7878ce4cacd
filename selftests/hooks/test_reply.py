# SPDX-License-Identifier: MIT
"""Under `until = reply`, which call ends the interval, and which does not.

A loaded machine keeps only lower bounds on time. So to show that an interval was still
open after some step, the work goes on to outlast the budget, and must count as late.
"""

import socket
import ssl
import time

import pytest

from fixedtime import policy as policies
from fixedtime.units import parse_time
from harness import servers
from harness.support import FIXEDTIME, fixedtime, write_policy
from hooks.replying import (
    PATIENCE,
    REPLIER,
    ask,
    connect,
    counters,
    listener,
    lone_session,
    reply_policy,
    session,
    started,
)

BUDGET_NS = 20_000_000
OVERRUN = f"sleep:{BUDGET_NS // 1000 + 1000}"
HALF = f"sleep:{BUDGET_NS // 2000 + 500}"  # two of these overrun, if they share a span
FAMILIES = [socket.AF_INET, socket.AF_UNIX]

SENDS = [
    *("write", "writev", "pwritev2", "send", "sendto", "sendmsg", "sendmmsg", "sendfile"),
    *("splice", "stdio", "nocancel", "dprintf", "aio", "syscall", "signal", "child"),
    *("lio_listio", "io_submit"),
]
CLOSES = ["close", "shutdown", "dup2", "close_range", "exit", "_exit", "exec", "pthread_exit"]


@pytest.fixture
def policy(tmp_path):
    return reply_policy(tmp_path, BUDGET_NS)


@pytest.mark.parametrize("send", SENDS)
def test_every_way_to_send_is_held(policy, send):
    with lone_session(policy) as (server, client):
        for request in (send, f"| {send}", f"longjmp | {send}", "write"):
            assert ask(client, request) >= BUDGET_NS, request
        assert (counters(server).calls, counters(server).unheld) == (4, 0)


@pytest.mark.parametrize("place", ["{}", "| {}"])
@pytest.mark.parametrize("option", ["uncork", "nodelay"])
def test_an_option_that_sends_what_has_waited_is_held(policy, place, option):
    with lone_session(policy) as (_, client):
        assert ask(client, place.format(option)) >= BUDGET_NS


def test_a_reply_from_inside_is_not_held_until_the_return(tmp_path):
    """The control of this file: an hour's pad would come after that reply."""
    with session(reply_policy(tmp_path, 3600 * 10**9, until="return")) as (_, client):
        assert ask(client, "write") < PATIENCE * 10**9


@pytest.mark.parametrize("place", ["{}", "| {}"])
@pytest.mark.parametrize("close", CLOSES)
def test_a_close_in_place_of_the_reply_is_held(policy, place, close):
    with session(policy) as (server, client):
        assert ask(client, place.format(close)) >= BUDGET_NS
    assert not server.errors


@pytest.mark.parametrize("turn", ["epoll", "poll", "select", "peek"])
def test_a_turn_to_the_next_request_pads(policy, turn):
    with lone_session(policy) as (server, client):
        assert ask(client, f"| {turn} raw") >= BUDGET_NS
    # A look at the client itself keeps the hold, so the raw write may be reported before the stop.
    reported = turn != "epoll" and "written to unseen" in server.errors
    assert len(server.errors.splitlines()) == reported


def test_a_wait_for_other_clients_inside_the_function_is_work(policy):
    with session(policy) as (server, client):
        ask(client, f"{HALF} epoll {HALF} write")
        assert counters(server).overtimes >= 1


def test_a_second_entry_pads_the_first_call_and_recursion_does_not(policy):
    with session(policy) as (server, client):
        assert ask(client, "| again write") >= 2 * BUDGET_NS
        assert counters(server).calls == 2
        assert ask(client, "again write") >= BUDGET_NS
        assert counters(server).calls == 3


@pytest.mark.parametrize("place", ["{} write", "| {} write"])
@pytest.mark.parametrize(
    "step",
    [
        *("tcp:{tcp}", "udp:{udp}", "netlink", "copy", "spawn", "idle"),
        *("fd:{outbound}", "fd:{journal}", "fd:{log}", "fd:2"),
    ],
)
def test_other_traffic_is_not_the_reply(tmp_path, policy, place, step):
    with (
        listener() as database,
        connect(database) as outbound,
        socket.socket(type=socket.SOCK_DGRAM) as statistics,
        socket.create_server(str(tmp_path / "journal"), family=socket.AF_UNIX) as journald,
        connect(journald) as journal,
        open(tmp_path / "log", "w") as log,
    ):
        statistics.bind(("127.0.0.1", 0))
        fds = {"outbound": outbound.fileno(), "journal": journal.fileno(), "log": log.fileno()}
        step = step.format(tcp=database.getsockname()[1], udp=statistics.getsockname()[1], **fds)
        with session(policy, pass_fds=fds.values()) as (server, client):
            ask(client, place.format(f"{HALF} {step} {HALF}"))
            assert counters(server).overtimes >= 1


def test_a_helpers_socket_pair_inside_the_function_is_not_the_reply(policy):
    with session(policy) as (server, client):
        ask(client, f"{HALF} pair {HALF} write")
        assert counters(server).overtimes >= 1


def test_a_unix_listeners_client_is_held(tmp_path, policy):
    with (
        socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX) as source,
        started(policy, source, REPLIER, "accept"),
        connect(source) as client,
    ):
        assert ask(client, "write") >= BUDGET_NS


def test_a_client_that_is_passed_on_is_held(policy):
    ours, theirs = socket.socketpair()
    with ours, theirs, listener() as source, connect(source) as client:
        with source.accept()[0] as accepted:
            socket.send_fds(ours, [b"."], [accepted.fileno()])
        with started(policy, theirs, REPLIER, "receive") as server:
            assert ask(client, "write") >= BUDGET_NS
            before = counters(server).overtimes
            ask(client, f"{HALF} fd:0 {HALF} write")
            assert counters(server).overtimes > before


def test_a_socket_pair_is_a_clients_if_the_request_came_by_it(policy):
    client, theirs = socket.socketpair()
    with client, theirs, started(policy, theirs, REPLIER, "inherit"):
        client.settimeout(PATIENCE)
        assert all(ask(client, "write") >= BUDGET_NS for _ in range(2))


def test_a_datagram_is_held(policy):
    with socket.socket(type=socket.SOCK_DGRAM) as source:
        source.bind(("127.0.0.1", 0))
        with started(policy, source, REPLIER, "inherit"), connect(source) as client:
            assert all(ask(client, "sendto") >= BUDGET_NS for _ in range(2))


def test_each_turn_of_a_dialogue_is_held(policy):
    with session(policy) as (server, client):
        assert ask(client, "write read write") >= BUDGET_NS
        assert ask(client, ".") >= BUDGET_NS
        assert counters(server).calls == 1


@pytest.mark.parametrize(
    "steps",
    ["continue write", "send write", "send | write", "| continue write", "continue shutdown"],
)
def test_an_early_reply_does_not_spend_the_pad_of_the_last(policy, steps):
    with lone_session(policy) as (_, client):
        start = time.monotonic_ns()
        client.send(steps.encode())
        size = 2 if "send" in steps else len(b"HTTP/1.1 100 Continue\r\n\r\n!")
        client.makefile("rb").read(size)
        assert time.monotonic_ns() - start >= 2 * BUDGET_NS


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("steps", ["read write", "| read write", "await read_all | write"])
def test_a_slow_body_neither_spends_the_pad_nor_raises_the_budget(tmp_path, family, steps):
    budget_ns = 5 * BUDGET_NS
    with lone_session(reply_policy(tmp_path, budget_ns), family) as (server, client):
        ask(client, "write")
        client.send(steps.encode())
        time.sleep(4 * budget_ns / 1e9)
        assert ask(client, ".") >= budget_ns
        assert (counters(server).overruns, counters(server).unheld) == (0, 0)


@pytest.mark.parametrize("start", [session, lone_session])
@pytest.mark.parametrize("steps", ["| by_pipe", "| by_pair", "worker | by_pipe"])
def test_a_hand_over_to_another_process_is_held(policy, start, steps):
    with start(policy) as (server, client):
        assert ask(client, steps) >= BUDGET_NS
    assert not server.errors


@pytest.mark.parametrize("steps", ["| handover", "worker | handover", "| raw"])
def test_the_return_is_padded_where_another_thread_could_reply(policy, steps):
    with session(policy) as (server, client):
        assert ask(client, steps) >= BUDGET_NS
    assert not server.errors


def test_a_worker_that_did_not_read_the_request_has_its_return_and_its_reply_held(policy):
    with session(policy) as (_, client):
        assert all(ask(client, "worker | write") >= 2 * BUDGET_NS for _ in range(2))


def test_a_parent_does_not_overrun_by_waiting_for_its_childs_pad(tmp_path):
    with lone_session(reply_policy(tmp_path, 10 * BUDGET_NS)) as (server, client):
        ask(client, "| child write")
        client.recv(1)
        assert (counters(server).overtimes, counters(server).unheld) == (0, 0)


def test_a_suspended_coroutine_keeps_its_hold(policy):
    with session(policy) as (server, client):
        assert ask(client, f"yield {OVERRUN} write") >= 2 * BUDGET_NS
        assert counters(server).calls == 2
        assert counters(server).overtimes >= 1


@pytest.mark.parametrize(("outer", "inner"), [("reply", "return"), ("return", "reply")])
def test_a_reply_from_a_nested_hook_is_held_and_the_rest_padded(tmp_path, outer, inner):
    text = "".join(
        f"[{name}]\nhook = replier:{name}\nuntil = {until}\nbudget = {BUDGET_NS}ns\nwait = sleep\n"
        for name, until in (("handle", outer), ("inner", inner))
    )
    with session(write_policy(tmp_path, text)) as (server, client):
        start = time.monotonic_ns()
        assert ask(client, "inner write | write") >= BUDGET_NS
        client.recv(1)
        assert time.monotonic_ns() - start >= 2 * BUDGET_NS
        assert [counters(server, name).calls for name in ("handle", "inner")] == [1, 1]
    assert not server.errors


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("escape", ["raw", "handover"])
def test_a_reply_that_escapes_is_reported_and_changes_nothing(policy, family, escape):
    with lone_session(policy, family) as (server, client):
        ask(client, escape)
        ask(client, f"| {HALF} {HALF} write")
        assert (counters(server).unheld, counters(server).overtimes >= 1) == (1, True)
        assert "may not have held 1 of its replies" in fixedtime("status").stdout
    assert server.errors.count("[test] may not have held its reply") == 1


def test_a_late_turn_to_the_event_loop_climbs_the_ladder(policy):
    with lone_session(policy) as (server, client):
        assert ask(client, f"| idle {OVERRUN} epoll write") >= 2 * BUDGET_NS
        assert counters(server).overtimes == 1


def test_a_reply_is_padded_however_late_it_is(policy):
    with lone_session(policy) as (server, client):
        assert ask(client, "| sleep:1200000 write") >= 64 * BUDGET_NS
        assert (counters(server).overruns, counters(server).unheld) == (1, 0)


@pytest.mark.parametrize("start", [session, lone_session])
@pytest.mark.parametrize("steps", ["write | {}", "| {} again write"])
def test_idle_time_between_requests_is_no_overrun(tmp_path, start, steps):
    budget_ns = 5 * BUDGET_NS
    with start(reply_policy(tmp_path, budget_ns)) as (server, client):
        ask(client, steps.format(f"sleep:{2 * budget_ns // 1000}"))
        assert ask(client, "write") >= budget_ns
        assert (counters(server).overruns, counters(server).unheld) == (0, 0)


def test_a_tls_reply_is_held(tmp_path):
    site = servers.nginx_site(tmp_path)
    text = f"[test]\npreset = nginx-auth-basic\nuntil = reply\nbudget = {10 * BUDGET_NS}ns\n"
    policy = write_policy(tmp_path, text + "wait = sleep\n")
    context = ssl.create_default_context(cafile=site.certificate)
    with (
        servers.serving(site, policy),
        socket.create_connection(("127.0.0.1", site.tls_port), PATIENCE) as plain,
        context.wrap_socket(plain, server_hostname="127.0.0.1") as client,
    ):
        assert ask(client, "GET / HTTP/1.1\r\nHost: a\r\n\r\n") >= 10 * BUDGET_NS
        assert servers.total(policy, "test", "unheld") == 0


def test_a_profile_measures_up_to_the_reply(tmp_path):
    policy = write_policy(tmp_path, "[test]\nhook = replier:handle\nuntil = reply\n")
    command = [FIXEDTIME, "profile", "--stress=none", "--policy", policy, "--", REPLIER, "inherit"]
    client, theirs = socket.socketpair()
    with client, theirs, started(None, theirs, *command) as server:
        client.settimeout(PATIENCE)
        for _ in range(200):
            ask(client, "| sleep:2000 write")
        client.close()
        assert server.wait(PATIENCE) == 0
    assert parse_time(policies.load(policy)["test"].get("budget")) >= 2_000_000
