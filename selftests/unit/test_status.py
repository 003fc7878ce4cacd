# SPDX-License-Identifier: MIT
"""What "fixedtime status" and "fixedtime doctor" say without the module."""

import json
import mmap
import os
import re

import pytest

from fixedtime.doctor import checks
from fixedtime.system import machine, processes
from harness.support import FIXEDTIME, fixedtime, run, write_policy
from unit.calling import Caller

pytestmark = pytest.mark.skipif(os.path.exists("/dev/fixedtime"), reason="the module is loaded")


def status(caller, *options):
    return fixedtime("status", "--pid", caller.process.pid, *options).stdout


def test_each_form_shows_the_counters_and_keeps_a_name_as_text(tmp_path):
    name = 'a"\\}{%s'
    with Caller(write_policy(tmp_path, f"[{name}]\nbudget = 1ms\n[idle]\nbudget = 2s\n")) as caller:
        caller.call(name, 3, work_ns=1_500_000)
        record = json.loads(status(caller, "--json"))
        table, metrics = status(caller), status(caller, "--prometheus")
    assert record["module"] is None
    (process,) = record["processes"]
    assert process["level"] == "padding"
    counters = [
        (i["name"], i["budget_ns"], i["calls"], i["overtimes"]) for i in process["intervals"]
    ]
    assert counters == [(name, 10**6, 3, 3), ("idle", 2 * 10**9, 0, 0)]
    assert re.search(rf"{re.escape(name)} +padding +1 ms +3 +3 +0 +0\n", table)
    labels = rf'pid="{process["pid"]}",command="unit-caller",interval="a\"\\}}{{%s"'
    assert f"\nfixedtime_calls_total{{{labels}}} 3\n" in metrics


def test_a_profile_from_another_cpu_and_a_bad_edit_are_noticed(tmp_path):
    text = "[a]\nbudget = 1ms\nprofiled_cpu = Other\n[b]\nbudget = 1ms\nprofiled_cpu = "
    policy = write_policy(tmp_path, text + machine.cpu())
    with Caller(policy) as caller:
        caller.call("a")
        (warning,) = processes.read(caller.process.pid).warnings
        assert "[a] was profiled on another CPU" in warning
        policy.write_text("[a]\nbudget = soon\n")
        caller.let_it_notice()
        caller.call("a")
        assert 'policy.ini:2: budget "soon" is not a time' in status(caller)


def test_a_profile_of_another_build_is_noticed(tmp_path):
    text = "[a]\nbudget = 1ms\nhook = libc.so.6:getloadavg\nprofiled_builds = 0123456789ab\n"
    policy = write_policy(tmp_path, text)
    with Caller(policy, FIXEDTIME, "run", "--policy", policy, "--") as caller:
        caller.call("a")
        process = processes.read(caller.process.pid)
    assert [hook.state for hook in process.intervals[0].hooks] == ["live"]
    assert "[a] was profiled for another build" in process.warnings[0]


def test_a_policy_that_has_become_a_special_file_is_not_opened(tmp_path):
    policy = write_policy(tmp_path, "[a]\nbudget = 1ms\n")
    with Caller(policy) as caller:
        caller.call("a")
        policy.unlink()
        os.mkfifo(policy)
        command = [FIXEDTIME, "status", "--pid", caller.process.pid]
        trace = run("strace", "-e", "trace=openat", "-P", policy, *command).stderr
    assert trace.count("openat(") == trace.count("O_PATH") == 1


def test_an_odd_file_name_in_a_process_does_not_break_the_listing(tmp_path):
    path = tmp_path / "x\r" / "memfd:fixedtime-status (deleted)"
    path.parent.mkdir()
    path.write_bytes(b"x")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 1, prot=mmap.PROT_READ):
        fixedtime("status", "--json")


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
def test_another_user_cannot_read_the_counters(tmp_path):
    with Caller(write_policy(tmp_path, "[a]\nbudget = 1ms\n")) as caller:
        caller.call("a")
        assert processes.read(caller.process.pid)
        child = os.fork()
        if not child:
            try:
                os.setuid(65534)
                os._exit(processes.read(caller.process.pid) is not None)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


def test_doctor_offers_padding_and_a_mend_for_the_module():
    report = json.loads(fixedtime("doctor", "--json").stdout)
    assert report["level"] == "padding"
    assert "# modprobe fixedtime" in fixedtime("doctor").stdout


def test_under_secure_boot_doctor_prints_the_enrolment_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "SECURE_BOOT", tmp_path / "variable")
    for value, expected in ((b"\0", False), (b"\1", True)):
        checks.SECURE_BOOT.write_bytes(b"\6\0\0\0" + value)
        assert any("mokutil --import" in step for step in checks.module().mend) == expected
