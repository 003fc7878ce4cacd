# SPDX-License-Identifier: MIT
"""What "fixedtime status" and "fixedtime doctor" say without the module."""

import contextlib
import itertools
import json
import math
import mmap
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fixedtime.doctor import checks
from fixedtime.system import machine, processes
from fixedtime.system.events import _Rises
from fixedtime.system.leakage import late_call_bits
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
    (calls,) = (f for f in text_string_to_metric_families(metrics) if f.name == "fixedtime_calls")
    labels = {"pid": str(process["pid"]), "command": "unit-caller", "interval": name}
    assert calls.samples[0][:3] == ("fixedtime_calls_total", labels, 3)


@contextlib.contextmanager
def listening():
    command = [FIXEDTIME, "events", "--json", "--seconds", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as events:
        assert b"listening" in events.stderr.readline()
        yield events
        events.terminate()


def intervals_of(caller):
    (process,) = json.loads(status(caller, "--json"))["processes"]
    return {interval["name"]: interval for interval in process["intervals"]}


def test_each_interval_shows_its_rule_for_stalls_and_why(tmp_path):
    text = "[a]\nbudget = 50ms\n[b]\nbudget = 50ms\nstalls = credit\n[c]\nbudget = 5us\n"
    with Caller(write_policy(tmp_path, text + "[d]\nbudget = 1ms\nwait = sleep\n")) as caller:
        caller.call("a")
        caller.call("b", 2, work_ns=-1_000_000)
        rules = [(i["stalls"], i["absorbs_because"]) for i in intervals_of(caller).values()]
        table = status(caller)
    assert rules == [
        ("credit", None),
        *(("absorb", why) for why in ("blocked", "short", "policy")),
    ]
    assert "[b] has blocked, so it absorbs stalls until that stops" in table
    assert caller.errors.count("[b] has blocked") == 1


def test_status_and_events_count_long_and_blocked_work_as_overruns_and_bound_the_leak(tmp_path):
    policy = write_policy(tmp_path, "[a]\nbudget = 5us\n[b]\nbudget = 2ms\nstalls = absorb\n")
    with Caller(policy) as caller, listening() as events:
        caller.call("a", work_ns=100_000)
        caller.call("b", work_ns=-3_000_000)
        ours = (e for line in events.stdout if (e := json.loads(line))["pid"] == caller.process.pid)
        heard = {event["interval"]: event for event in itertools.islice(ours, 2)}
        shown, table = intervals_of(caller), status(caller)
    for name, overruns in ("a", 1), ("b", 1):
        assert (heard[name]["count"], heard[name]["overruns"]) == (1, overruns)
        assert (shown[name]["overruns"], shown[name]["stalled"]) == (overruns, 1 - overruns)
        assert heard[name]["late_call_bits"] == shown[name]["late_call_bits"] >= 1
    assert re.search(r"\[b\] 1 overran and 0 stalled; .* at most [\d.]+ bits", table)


def test_a_rise_shows_in_each_form_and_is_one_event(tmp_path):
    policy = write_policy(tmp_path, "[rising]\nbudget = 100ms\nwait = sleep\n")
    with Caller(policy) as caller, listening() as events:
        caller.call("rising", 2, work_ns=-120_000_000)
        heard = (json.loads(line) for line in events.stdout)
        event = next(e for e in heard if e["kind"] == "rise" and e["interval"] == "rising")
        shown, table = intervals_of(caller)["rising"], status(caller)
        metrics = status(caller, "--prometheus")
    now_ns = shown["budget_now_ns"]
    assert (shown["budget_ns"], shown["raises"]) == (10**8, 1) and now_ns in (2 * 10**8, 4 * 10**8)
    assert (event["budget_now_ns"], event["raises"], event["count"]) == (now_ns, 1, 1)
    assert f"its budget has risen once, from 100 ms to {now_ns // 10**6} ms now" in table
    values = {s.name: s.value for f in text_string_to_metric_families(metrics) for s in f.samples}
    assert values["fixedtime_budget_now_seconds"] == now_ns / 1e9
    assert values["fixedtime_raises_total"] == 1


def test_a_rise_is_told_once_for_a_tree_and_not_again_for_a_new_worker():
    def tree(raises, workers):
        shared = SimpleNamespace(name="a", budget_ns=1, budget_now_ns=2**raises, raises=raises)
        return [SimpleNamespace(tree=7, intervals=[shared])] * workers

    rises = _Rises(tree(1, 2))
    assert [(e["pid"], e["count"]) for e in rises.since_last(tree(3, 2))] == [(7, 2)]
    assert list(rises.since_last(tree(3, 3))) == []


@pytest.mark.parametrize(("calls", "late", "rung"), [(1, 1, 1), (10**6, 3, 4), (40, 25, 2)])
def test_the_bits_cover_every_way_in_which_calls_can_be_late(calls, late, rung):
    outcomes = (calls + 1) * math.comb(calls, late) * rung**late
    assert math.log2(outcomes) <= late_call_bits(calls, late, rung) < 1.2 * math.log2(outcomes) + 2
    assert late_call_bits(calls, 0, 0) == 0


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
