# SPDX-License-Identifier: MIT
"""`fixedtime protect` on programs with planted leaks."""

import argparse
import sys
from pathlib import Path

import pytest

from fixedtime.commands import protect as command
from fixedtime.measure import options
from fixedtime.measure.run import Measurement
from fixedtime.policy import load
from fixedtime.protect import long_inputs
from fixedtime.units import parse_time
from harness.servers import free_port, is_listening, nginx_site, serving
from harness.support import BUILD, PROGRAMS, fixedtime, run, write_policy
from protect.protecting import protect, verdicts

PLANTED = PROGRAMS / "planted"


@pytest.mark.timing
def test_a_handler_that_replies_itself_has_its_reply_held(tmp_path):
    port = free_port()
    server = PLANTED, "answer", port
    words = f"--url=http://127.0.0.1:{port}/{{}}", "--samples=100", "--bound=1s", "--margin=100"
    record = protect(tmp_path, "0000", "1000", *words, "--no-bystander", "--", *server)
    assert verdicts(record["before"]) == {"requester": "leak"}
    assert "hook = planted:answer" in record["policy"]["text"]
    assert "until = reply" in record["policy"]["text"]
    assert all(each["median_ns"] > 2e6 for each in record["classes"])
    assert not is_listening(port)
    assert "data:image/png;base64,iVBOR" in (tmp_path / "report.html").read_text()
    fixedtime("run", "--check", "--policy", tmp_path / "policy.ini", "--", *server)


@pytest.mark.slow
@pytest.mark.timing
def test_a_leak_in_the_caller_is_closed_by_the_next_candidate(tmp_path):
    record = protect(tmp_path, "0000", "2400", "--samples=300", "--", PLANTED, "tail", "{}")
    tried = [(attempt["protects"], attempt["verdict"]) for attempt in record["attempts"]]
    assert tried == [("planted:check_secret", "leak"), ("planted:tail", "no leak")]


def test_a_command_is_profiled_with_its_words_as_they_were_given(tmp_path):
    policy = write_policy(tmp_path, "[check]\nhook = planted:check_secret\n")
    classes = "0 '", "3000; touch ran $(touch ran)"
    words = "--samples=3", "--policy", policy, "--profile", "--classes", *classes
    fixedtime("measure", *words, "--", PLANTED, "narrow", "{}", status=3, cwd=tmp_path)
    assert parse_time(load(policy)["check"].get("budget")) > 100_000
    assert not (tmp_path / "ran").exists()


@pytest.mark.timing
def test_a_password_that_lengthens_the_hash_is_seen_to_raise_a_short_budget(tmp_path):
    site = nginx_site(tmp_path)
    (tmp_path / "users").write_text("alice:" + run("openssl", "passwd", "-6", "right").stdout)
    policy = write_policy(tmp_path, "[login]\npreset = nginx-auth-basic\nbudget = 6ms\n")
    command.configure(parser := argparse.ArgumentParser())
    login = f"--url=http://127.0.0.1:{site.port}/", "--user={}:wrong"
    args = parser.parse_args(["--classes", "alice", "bobby", *login])
    options.check_options(args)
    with serving(site, policy):
        (tried,) = long_inputs.try_all(Measurement(args, None))
    assert tried.protection.counters["login"]["raises"]
    assert tried.protection.has_risen


def test_a_server_with_little_address_space_is_profiled(tmp_path):
    policy = write_policy(tmp_path, "[check]\nhook = planted:check_secret\n")
    limited = "prlimit", f"--as={256 << 20}", PLANTED, "narrow", "3000"
    fixedtime("profile", "--policy", policy, "--", *limited)
    assert load(policy)["check"].get("budget")


def test_go_keeps_its_leak_and_is_pointed_to_the_nginx_module(tmp_path):
    script = f"sleep 0.0{{}}; exec {BUILD}/examples/raw-ioctl -h"
    record = protect(
        tmp_path, 0, 2, "--expect=0", "--expect=1", "--expect=2", "--", "sh", "-c", script, status=1
    )
    assert "is a Go program" in record["advice"][0]
    assert "ngx_http_fixedtime_module" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "policy.ini").exists()


@pytest.mark.slow
@pytest.mark.timing
def test_a_coroutine_that_awaits_a_hash_for_one_class_is_held(tmp_path):
    port = free_port()
    server = sys.executable, Path(__file__).with_name("async_login.py"), port
    words = f"--url=tcp://127.0.0.1:{port}", "--data={}", "--samples=200", "--bound=2ms"
    record = protect(tmp_path, "alice", "bobby", *words, "--no-bystander", "--", *server)
    assert record["before"]["verdict"] == "leak"
    assert "hook = python:__main__:authenticate" in record["policy"]["text"]
