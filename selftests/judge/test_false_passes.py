# SPDX-License-Identifier: MIT
"""`fixedtime measure` passes no login that leaks at another moment, or only in its first tries."""

import collections
import json
import shlex
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fixedtime.judge import Verdict
from fixedtime.measure import moments
from fixedtime.measure.course import Course
from fixedtime.measure.loop import Sample
from fixedtime.measure.protection import Watch
from fixedtime.measure.ticks import Ticks
from harness.servers import free_port, running, total
from harness.support import FIXEDTIME, fixedtime, write_policy
from judge.measuring import line_server, measure, python_server

# Any samples pass this bound, so only a doubt about the answers can deny "no leak".
LAX = "--bound=10s"
HINT = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
HEADER = b"HTTP/1.1 401 No\r\nContent-Length: 4\r\nConnection: close\r\n\r\n"
WRONG = b"<p>The password is wrong.</p>"
SERVER = [sys.executable, Path(__file__).with_name("login_server.py")]


def judged(rng, gaps, samples=1000):
    """Five moments, each with its own noise. `gaps` delays some for the second class."""
    order, table = rng.permutation(np.arange(2 * samples) % 2).astype(np.uint8), moments.Table()
    names = moments.FIRST, moments.INTERIM.format(2), moments.HEADER, moments.LAST, moments.CLOSE
    ns = np.cumsum(rng.lognormal(11, 0.3, (len(order), len(names))), axis=1)
    ns += np.outer(order, [gaps.get(name, 0) for name in names])
    for row in ns.round().tolist():
        table.add(dict(zip(names, row, strict=True)))
    return next(iter(moments.judge_each(table.timings("ab", order), None).items()))


@pytest.mark.parametrize("runs", [2, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["first byte", "interim reply 2", "last byte", "close"])
def test_a_leak_at_any_one_moment_is_found(name, runs):
    rng = np.random.default_rng(1)
    results = [judged(rng, {name: 15_000}) for _ in range(runs)]
    found = sum(moment == name and each.verdict == Verdict.LEAK for moment, each in results)
    print(f"\n{name}: found in {found} of {runs} runs")
    assert found >= 0.95 * runs


@pytest.mark.parametrize("runs", [10, pytest.param(1000, marks=pytest.mark.slow)])
def test_more_moments_raise_no_more_false_alarms(runs, monkeypatch):
    rng = np.random.default_rng(2)
    monkeypatch.setattr(moments, "ALPHA", 0.05)
    alarms = sum(judged(rng, {})[1].verdict == Verdict.LEAK for _ in range(runs))
    print(f"\nfive moments: {alarms} false alarms in {runs} runs at α = 0.05")
    assert alarms <= 0.05 * runs


def test_a_reply_without_the_interim_of_another_is_timed_at_its_header():
    table, interim = moments.Table(), moments.INTERIM.format(1)
    for row in {moments.HEADER: 5}, {moments.HEADER: 6, interim: 1}, {moments.HEADER: 7}:
        table.add(row)
    assert list(table.columns[interim]) == [5, 1, 7]


@pytest.mark.parametrize(
    ("pieces", "moment"),
    [
        ([HEADER, b"body"], "last byte"),
        ([HINT, HEADER + b"body"], "last byte"),
        ([HINT, HINT, HEADER + b"body"], "interim reply 2"),
        ([HEADER, b"bo", b"dy"], "start of the body"),
    ],
)
def test_each_part_of_a_reply_is_timed(pieces, moment):
    def answer(self):
        """The second piece is late for one class, and any third hides that."""
        start = time.monotonic()
        for piece, due in zip(pieces, [0, int(self.path[1:]) / 100, 0.1], strict=False):
            time.sleep(max(start + due - time.monotonic(), 0))
            self.wfile.write(piece)

    with python_server(answer) as url:
        record = measure(1, 6, f"--url={url}/{{}}", samples=3)
    assert record["outcomes"]["1"] == {"HTTP 401": 3}
    assert record["observers"][0]["moments"][moment]["classes"][1]["median_ns"] > 50e6


@pytest.mark.parametrize("others", [[], ["--pair"]])
def test_work_between_the_reply_and_the_close_is_timed(others):
    def answer(self):
        self.reply(401)
        time.sleep(0.04 * (self.path == "/b"))

    with python_server(answer) as url:
        seen = measure("a", "b", f"--url={url}/{{}}", *others)["observers"][0]["moments"]
    first, second = (each["median_ns"] for each in seen["close"]["classes"])
    assert abs(second - first) > 20e6


@pytest.mark.parametrize("rests", [False, True])
@pytest.mark.parametrize("tick_ns", [500e6, 50e6, 1])
def test_replies_on_a_timers_tick_get_no_pass(monkeypatch, tick_ns, rests):
    rng, clock, ticks = np.random.default_rng(6), SimpleNamespace(ns=0), Ticks()
    ticks.rests = rests

    def sleep(seconds):
        clock.ns += seconds * 1e9

    fake = SimpleNamespace(sleep=sleep, monotonic_ns=lambda: clock.ns)
    monkeypatch.setattr("fixedtime.measure.ticks.time", fake)
    for _ in range(200):
        ticks.pause()
        start = clock.ns
        clock.ns = -(-(start + rng.normal(30e6, 1.5e6)) // tick_ns) * tick_ns + rng.normal(0, 2e5)
        ticks.add(clock.ns - start)
    assert bool(ticks.doubt()) == (tick_ns > 1)


@pytest.mark.slow
@pytest.mark.timing
def test_a_server_whose_timer_hides_its_hash_gets_no_pass():
    def answer(self):
        time.sleep(0.01 * (self.path == "/a"))
        time.sleep(-time.monotonic() % 0.05)
        self.reply(401)

    with python_server(answer) as url:
        assert "timer's tick" in measure("a", "b", f"--url={url}/{{}}", LAX, samples=100)["reason"]


RELAY = """
import os, socket, sys, time
import backend

inner = socket.create_server(("127.0.0.1", 0))
if not os.fork():
    peer = inner.accept()[0]
    while peer.recv(1):
        backend.answer(peer)
    sys.exit()
relay = socket.create_connection(inner.getsockname())
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while client := listener.accept()[0]:
    while name := client.recv(9):
        time.sleep(0.003 * (name == b"a"))
        relay.send(b"?")
        client.send(relay.recv(1))
"""


BACKEND = """
import time

def answer(peer):
    time.sleep(0.005)
    peer.send(b"!")
"""

PROXY = """
import socket, sys

listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while client := listener.accept()[0]:
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as upstream:
        while name := client.recv(9):
            upstream.send(name)
            client.send(upstream.recv(1))
"""


@pytest.mark.timing
@pytest.mark.parametrize("case", ["as written", "risen", "policy gone", "behind a proxy"])
def test_the_pad_after_one_reply_does_not_hide_a_leak_on_the_way_to_the_next(tmp_path, case):
    (tmp_path / "relay.py").write_text(RELAY)
    (tmp_path / "backend.py").write_text(BACKEND)
    policy = write_policy(
        tmp_path,
        "[answer]\nhook = python:backend:answer\nuntil = reply\nwait = sleep\n"
        f"budget = {'1ms' if case == 'risen' else '8ms'}\n",
    )
    port, front = free_port(), free_port()
    server = [FIXEDTIME, "run", "--policy", policy, "--", sys.executable, tmp_path / "relay.py"]
    with running([*server, port], port), running([sys.executable, "-c", PROXY, front, port], front):
        if case == "policy gone":
            policy.unlink()
        url = f"tcp://127.0.0.1:{front if case == 'behind a proxy' else port}"
        record = measure("a", "b", f"--url={url}", "--data={}", samples=100, status=1)
        assert total(policy, "answer") >= 200
    assert -record["shift"]["ns"] > 2e6


def test_a_server_out_of_sight_may_pad_after_its_reply():
    assert Watch(("127.0.0.1", free_port())).may_pad_after_reply(None)
    assert not Watch(None).may_pad_after_reply(None)


@pytest.mark.parametrize("until", ["reply", "return"])
def test_the_policy_of_a_server_started_here_decides_the_rest(tmp_path, until):
    policy = write_policy(tmp_path, f"[a]\nhook = python:m:f\nuntil = {until}\nbudget = 8ms\n")
    assert Watch(None).may_pad_after_reply(str(policy)) == (until == "reply")


def test_bare_data_is_heard_to_its_end():
    def converse(read, write):
        if name := read():
            write(b"* one moment\r\n")
            time.sleep(0.05 * (name == b"b\n"))
            write(b"NO\r\n")
            read()

    with line_server(converse) as url:
        record = measure("a", "b", f"--url={url}", "--data={}\n")
    assert record["sizes"]["b"] == {"min": 18, "max": 18}
    assert record["observers"][0]["moments"]["last byte"]["classes"][1]["median_ns"] > 50e6


def course(ns, body=lambda _: WRONG, **others):
    result = Course()
    for place, each in enumerate(ns):
        given = {key: make(place) for key, make in others.items()}
        result.add(Sample(int(each), "HTTP 200", 0, body(place))._replace(**given))
    return result


def token(rng):
    letters = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")
    return f'<input value="{"".join(rng.choice(letters, rng.integers(8, 30)))}">'.encode()


@pytest.mark.parametrize("tries", [1, 3, 5, 50, 700])
@pytest.mark.parametrize(
    ("was", "now"),
    [
        (WRONG, b"<p>Try again later.</p>"),
        ("<p>Неверный пароль</p>".encode(), "<p>Вход заблокирован</p>".encode()),
        (b'{"error":"bad_password"}', b'{"error":"user_locked"}'),
        (b'{"code":17}', b'{"code":18}'),
    ],
)
def test_a_lockout_shows_in_the_replies(tries, was, now):
    rng = np.random.default_rng(3)
    seen = course([1e6] * 1500, lambda place: (was if place < tries else now) + token(rng))
    assert "its replies changed at try" in seen.change_of_reply()


def test_a_lockout_shows_in_a_redirect():
    seen = course([1e6] * 100, signs=lambda place: ("/login" if place < 5 else "/locked",))
    assert seen.change_of_reply() == "its replies changed at try 6"


@pytest.mark.parametrize("tries", [3, 5, 50, 700])
@pytest.mark.parametrize(("was", "now"), [(300e6, 4e6), (2e6, 2e5), (4e6, 1e9)])
def test_a_silent_lockout_shows_in_the_times(tries, was, now):
    ns = np.where(np.arange(1500) < tries, was, now)
    assert course(ns * np.random.default_rng(4).lognormal(0, 0.1, 1500)).change_of_time()


@pytest.mark.parametrize(
    ("first_tries", "others_first", "is_slow"),
    [
        ([300e6], 1e6, True),
        ([8e6, 8e6], 1e6, True),
        ([8e6], 1e6, False),
        ([300e6], 200e6, False),
        ([], 1e6, False),
    ],
)
def test_a_silent_lockout_after_one_or_two_tries_shows(first_tries, others_first, is_slow):
    later = list(np.random.default_rng(7).lognormal(np.log(1e6), 0.1, 100))
    other = course([others_first, *later])
    assert bool(course([*first_tries, *later]).slow_start_ns(other)) == is_slow


@pytest.mark.parametrize(("names", "status"), [("cold1 cold2", 0), ("once1 bobby", 3)])
def test_a_restart_tells_a_cold_start_from_a_lockout(names, status):
    port = free_port()
    words = "--classes", *names.split(), "--samples=100", "--json", LAX
    url = f"--url=http://127.0.0.1:{port}/{{}}"
    result = fixedtime("measure", *words, url, "--", *SERVER, port, "serial", status=status)
    assert ("its first try took" in json.loads(result.stdout)["reason"]) == bool(status)


@pytest.mark.parametrize("runs", [10, pytest.param(1000, marks=pytest.mark.slow)])
def test_tokens_warming_and_stalls_are_no_change(runs):
    rng, place, changes = np.random.default_rng(5), np.arange(300), 0
    for _ in range(runs):
        stalls = (rng.random(300) < 0.05) * rng.pareto(0.8, 300) * 1e6
        ns = (1e6 + 2e8 * (place == 0) + 2e7 / (place + 1)) * rng.lognormal(0, 0.3, 300) + stalls
        seen = course(ns, lambda place: WRONG + token(rng) + b'{"id":%d}' % place)
        changes += bool(seen.change_of_reply() or seen.change_of_time())
    print(f"\na change was seen in {changes} of {runs} steady runs")
    assert changes <= 0.01 * runs


@pytest.fixture
def locking():
    tries = collections.Counter()

    def answer(self):
        tries[self.path] += 1
        self.reply(200, "Wrong password" if tries[self.path] <= 5 else "Come back later")

    with python_server(answer) as url:
        yield f"--url={url}/{{}}", tries


def test_a_login_that_locks_out_gets_no_pass(locking):
    reason = measure("a", "b", locking[0], LAX, samples=100)["reason"]
    assert "changed at try 6" in reason
    assert "--class-lists" in reason


def test_a_login_that_is_locked_from_the_start_gets_no_pass():
    with python_server(lambda self: self.reply(200, "Too many failed login attempts.")) as url:
        assert "locked" in measure("a", "b", f"--url={url}/{{}}", LAX, samples=100)["reason"]


def test_with_lists_each_sample_takes_a_fresh_name(locking, tmp_path):
    url, tries = locking
    for name in "ab":
        lines = "".join(f"{name}{number:02}\r\n\r\n" for number in range(50))
        (tmp_path / name).write_text("\ufeff" + lines)
    lists = "--class-lists", tmp_path / "a", tmp_path / "b"
    result = fixedtime("measure", *lists, url, LAX, "--samples=100", "--json")
    assert tries == {f"/{name}{number:02}": 2 for name in "ab" for number in range(50)}
    assert "a00" not in result.stdout
    assert "up to 2 times" in result.stdout


@pytest.mark.parametrize("reaches", [True, False])
def test_a_client_is_timed_against_its_server_and_must_reach_it(reaches):
    port = free_port()
    curl = f"curl -s --noproxy '*' http://127.0.0.1:{port}/{{}} | cat" if reaches else "true {}"
    words = "--classes", "bobby", "carol", "--samples=5", "--json", f"--client={curl}"
    result = fixedtime("measure", *words, "--", *SERVER, port, "serial", status=3)
    assert ("not to reach it" in json.loads(result.stdout)["reason"]) != reaches


def test_a_class_never_becomes_syntax_in_a_client(tmp_path):
    value = f"; touch {tmp_path}/ran"
    assert "special characters" in measure(value, "b", "--client=echo {} | cat", status=2)
    measure(value, "b", f"--client=sh -c {shlex.quote('echo $1 | cat')} sh {{}}")
    assert not (tmp_path / "ran").exists()
