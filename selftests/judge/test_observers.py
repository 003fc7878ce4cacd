# SPDX-License-Identifier: MIT
"""Observers who send two requests, and servers that `fixedtime measure` starts and protects."""

import contextlib
import json
import signal
import sys
from pathlib import Path

import pytest

from fixedtime import timings
from harness.servers import free_port, is_listening, nginx_site, running
from harness.support import FIXEDTIME, ROOT, fixedtime, write_policy
from judge.measuring import measure

SERVER = [sys.executable, Path(__file__).with_name("login_server.py")]
POLICY = "[login]\nhook = python:__main__:look_up\n"


@contextlib.contextmanager
def login(kind, *prefix):
    port = free_port()
    with running([*prefix, *SERVER, port, kind], port):
        yield f"--url=http://127.0.0.1:{port}/{{}}"


@pytest.mark.timing
def test_a_bystander_sees_a_serial_servers_work_and_nothing_of_equal_classes():
    with login("serial") as url:
        options = url, "--bystander=/health", "--bound=1ms"
        leak = measure("bobby", "alice", *options, samples=100, status=1)
        control = measure("alice", "alice", *options, samples=150, status=0)
    print(f"\nbystander: {leak['shift']}\ncontrol: bound {control['bound_ns']:.0f} ns")
    assert leak["shift"]["ns"] > 2e6
    assert [each["name"] for each in leak["observers"]] == ["bystander"]


@pytest.mark.timing
def test_a_threaded_servers_work_shows_to_a_pair_and_hardly_to_a_bystander(tmp_path):
    with login("threads") as url:
        options = url, "--pair", "--bound=2ms"
        files = f"--save={tmp_path}/gaps.csv", f"--plot={tmp_path}/gaps.svg"
        pair = measure("alice", "bobby", *options, *files, samples=100, status=1)
        measure("bobby", "bobby", *options, samples=200, status=0)
        bystander = measure("alice", "bobby", url, "--bystander=/health", samples=100, status=None)
    assert (
        pair["observers"][0]["overtaken"]["alice"] > 80 > pair["observers"][0]["overtaken"]["bobby"]
    )
    assert pair["shift"]["ns"] > 6e6
    assert timings.read(tmp_path / "gaps.csv").ns.min() == 0
    assert abs(bystander["shift"]["ns"]) < 1e6
    assert "the request's own time differs" in bystander["notes"][-1]


def test_both_observers_speak_tls(tmp_path):
    site = nginx_site(tmp_path)
    with running(site.command, site.port):
        request = f"--url=https://127.0.0.1:{site.tls_port}/", "--insecure", "--user={}:wrong"
        record = measure("alice", "bobby", *request, "--bystander=/open", "--pair")
    bystander, pair = record["observers"]
    assert (bystander["outcomes"], pair["name"]) == ({"HTTP 200": 10}, "pair")


def test_before_and_after_is_one_command_even_in_a_background_job(tmp_path):
    policy, port = write_policy(tmp_path, POLICY), free_port()
    result = fixedtime(
        *("measure", "--classes", "alice", "bobby", "--samples=10", "--json", "--profile"),
        *(f"--url=http://127.0.0.1:{port}/{{}}", "--policy", policy, "--", *SERVER, port, "serial"),
        status=3,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    )
    record = json.loads(result.stdout)
    assert (record["before"]["level"], record["counters"]["login"]["calls"]) == (None, 20)
    assert record["level"] in ("padding", "isolation")
    assert record["policy"]["path"] == str(policy)
    assert "budget = " in record["policy"]["text"]
    assert record["classes"][1]["median_ns"] > 4e6
    assert not is_listening(port)


def test_the_record_names_the_protection_of_a_server_that_was_running(tmp_path):
    policy = write_policy(tmp_path, POLICY + "budget = 1ms\n")
    with login("serial", FIXEDTIME, "run", "--policy", policy, "--") as url:
        record = measure("alice", "bobby", url)
    assert record["policy"]["path"] == str(policy)
    assert record["counters"]["login"]["calls"] == 10
    assert record["counters"]["login"]["overtimes"] >= 1


def test_the_version_is_printed():
    assert fixedtime("--version").stdout == f"fixedtime {(ROOT / 'VERSION').read_text().strip()}\n"


def test_what_the_library_tells_a_servers_log_is_passed_on(tmp_path):
    policy, port = write_policy(tmp_path, POLICY + "budget = 100us\n"), free_port()
    fixedtime(
        *("measure", "--classes", "alice", "bobby", "--samples=20", f"--report={tmp_path}/r.html"),
        *(f"--url=http://127.0.0.1:{port}/{{}}", "--policy", policy, "--", *SERVER, port, "serial"),
        status=None,
    )
    assert "[login] overran, so its budget has risen" in (tmp_path / "r.html").read_text()
