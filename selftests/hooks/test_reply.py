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
    reply_policy,
    session,
    started,
)

BUDGET_NS = 20_000_000
OVERRUN = f"sleep:{BUDGET_NS // 1000 + 1000}"

SENDS = [
    *("write", "writev", "pwritev2", "send", "sendto", "sendmsg", "sendmmsg", "sendfile"),
    *("splice", "stdio", "nocancel", "dprintf", "aio", "syscall", "signal", "child"),
]
CLOSES = ["close", "shutdown", "dup2", "close_range", "exit", "_exit", "exec", "pthread_exit"]


@pytest.fixture
def policy(tmp_path):
    return reply_policy(tmp_path, BUDGET_NS)


@pytest.mark.parametrize("send", SENDS)
def test_every_way_to_send_is_held(policy, send):
    with session(policy) as (server, client):
        for request in (send, f"| {send}", f"longjmp | {send}", "write"):
            assert ask(client, request) >= BUDGET_NS, request
        assert (counters(server).calls, counters(server).unheld) == (4, 0)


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
def test_a_turn_to_the_next_request_pads_but_only_after_the_return(policy, turn):
    with session(policy) as (server, client):
        assert ask(client, f"| {turn} raw") >= BUDGET_NS
        before = counters(server).overtimes
        ask(client, f"{turn} {OVERRUN} write")
        assert counters(server).overtimes == before + 1
    assert not server.errors


def test_a_second_entry_pads_the_first_call_and_recursion_does_not(policy):
    with session(policy) as (server, client):
        assert ask(client, "| again write") >= 2 * BUDGET_NS
        assert counters(server).calls == 2
        assert ask(client, "again write") >= BUDGET_NS
        assert counters(server).calls == 3


@pytest.mark.parametrize("place", ["{} {} write", "| {} {} write"])
@pytest.mark.parametrize(
    "step",
    [
        *("tcp:{tcp}", "udp:{udp}", "netlink", "pair", "copy", "spawn", "idle"),
        *("fd:{outbound}", "fd:{journal}", "fd:{log}"),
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
            ask(client, place.format(step, OVERRUN))
            assert counters(server).overtimes == 1


def test_a_unix_listeners_client_is_held(tmp_path, policy):
    with (
        socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX) as source,
        started(policy, source, REPLIER, "accept"),
        connect(source) as client,
    ):
        assert ask(client, "write") >= BUDGET_NS


def test_a_client_that_is_inherited_as_from_inetd_is_held(policy):
    with (
        listener() as source,
        connect(source) as client,
        source.accept()[0] as accepted,
        started(policy, accepted, REPLIER, "inherit"),
    ):
        assert ask(client, "stdio") >= BUDGET_NS


def test_a_client_that_is_passed_on_is_held(policy):
    ours, theirs = socket.socketpair()
    with ours, theirs, listener() as source, connect(source) as client:
        with source.accept()[0] as accepted:
            socket.send_fds(ours, [b"."], [accepted.fileno()])
        with started(policy, theirs, REPLIER, "receive") as server:
            assert ask(client, "write") >= BUDGET_NS
            before = counters(server).overtimes
            ask(client, f"fd:0 {OVERRUN} write")
            assert counters(server).overtimes == before + 1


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
        assert counters(server).calls == 2


def test_a_worker_that_did_not_read_the_request_pads_at_the_return_until_it_has_replied(policy):
    with session(policy) as (server, client):
        assert ask(client, f"worker | {OVERRUN} write") >= 2 * BUDGET_NS
        before = counters(server).overtimes
        ask(client, f"worker | {OVERRUN} write")
        assert (counters(server).overtimes, counters(server).unheld) == (before + 1, 0)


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


@pytest.mark.parametrize("family", ["tcp", "unix"])
@pytest.mark.parametrize("escape", ["raw", "| handover"])
def test_a_reply_that_escapes_is_reported(tmp_path, policy, family, escape):
    path = str(tmp_path / "socket")
    source = listener() if family == "tcp" else socket.create_server(path, family=socket.AF_UNIX)
    with source, started(policy, source, REPLIER, "accept") as server, connect(source) as client:
        ask(client, escape)
        # What the thread hands over after its return is held from now on.
        assert ask(client, "| handover") >= BUDGET_NS
        assert counters(server).unheld == 1
        assert "may not have held 1 of its replies" in fixedtime("status").stdout
    assert server.errors.count("[test] may not have held its reply") == 1


def test_a_late_turn_to_the_event_loop_climbs_the_ladder(policy):
    with session(policy) as (server, client):
        assert ask(client, f"| idle {OVERRUN} epoll write") >= 2 * BUDGET_NS
        assert counters(server).overtimes == 1


def test_a_thread_that_has_long_been_idle_is_reported_and_not_padded(policy):
    with session(policy) as (server, client):
        ask(client, "| sleep:1200000 write")
        assert (counters(server).overtimes, counters(server).unheld) == (0, 1)
        assert ask(client, "| raw") >= BUDGET_NS
    assert "from now on it pads at the return" in server.errors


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
