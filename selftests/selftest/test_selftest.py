# SPDX-License-Identifier: MIT
"""`fixedtime selftest` claims no more than its controls allow, and sees a protection go."""

import json
import socket

import numpy as np
import pytest

from fixedtime.judge import judge
from fixedtime.selftest.results import Finding, Result, decide, decide_among, verdict
from harness.support import ROOT, fixedtime, run

CHANNELS = ["time", "l1d", "l1i", "l2", "branches", "tlb", "l3"]
# Between what a sweep may leave, and how far two runs of a control may differ.
MOST_LEFT = 0.4
# A cleanse takes up to a millisecond, and a busy host can swamp the few hundred that fit a second.
DURATIONS = {"time": "1s", "l2": "15s"}


def judged(shift_ns, noise_ns=10, count=4000):
    random = np.random.default_rng(1)
    classes = random.integers(2, size=count)
    return judge(classes, 1e5 + shift_ns * classes + random.normal(0, noise_ns, count))


def status_of(*results):
    return verdict(Finding("a", Result(each), "", "") for each in results).exit_status


def selftest(folder, *options, **more):
    result = fixedtime("selftest", "--json", "--record", folder / "record.json", *options, **more)
    print(result.stderr)
    return json.loads(result.stdout), result.returncode


@pytest.mark.parametrize(
    ("control", "protected", "result"),
    [
        ((100,), (0,), "closed"),
        ((100,), (100,), "open"),
        ((100,), (4,), "open"),
        ((0,), (100,), "open"),
        ((0,), (0,), "inconclusive"),
        ((100,), (0, 1000), "inconclusive"),
        ((100,), (0, 10, 40), "inconclusive"),
    ],
)
def test_closed_needs_a_control_that_saw_and_a_bound_far_below_it(control, protected, result):
    assert decide(judged(*control), judged(*protected))[0] == result


@pytest.mark.parametrize(
    ("thread", "process", "unpadded", "result"),
    [
        ((100, 0), (0, 0), 100, "closed"),
        ((100, 0), (100, 4), 100, "open"),
        ((100, 4), (100, 0), 100, "open"),
        ((5, 0), (0, 0), 100, "closed"),
        ((5, 0), (0, 0), 5, "inconclusive"),
        ((0, 0), (0, 0), 100, "inconclusive"),
    ],
)
def test_closed_needs_every_observer_blind_and_more_than_a_wait(thread, process, unpadded, result):
    observers = {"": tuple(map(judged, thread)), " there": tuple(map(judged, process))}
    assert decide_among(observers, judged(unpadded))[0] == result


def test_the_exit_status_is_that_of_the_worst_channel():
    assert status_of("closed", "not available") == 0
    assert status_of("closed", "inconclusive", "open") == 1
    assert status_of("closed", "inconclusive") == status_of("not available") == 3


def test_every_channel_is_sampled_and_recorded(tmp_path):
    record, status = selftest(tmp_path, "--duration", "1ms", status=None)
    assert [channel["name"] for channel in record["channels"]] == CHANNELS
    assert status == status_of(*(channel["result"] for channel in record["channels"]))
    for channel in record["channels"][:-1]:
        if channel["result"] != "not available":
            arms = ["control", "protected"]
            if channel["name"] != "time":
                arms += ["unpadded", "process_control", "process_protected"]
            for arm in arms:
                classes = channel["evidence"][arm]["classes"]
                assert [each["samples"] for each in classes] == [150, 150]
                assert min(each["median_ns"] for each in classes) > 0
    saved = (tmp_path / "record.json").read_text()
    assert json.loads(saved) == record
    assert f'"{socket.gethostname()}"' not in saved and str(ROOT) not in saved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cpu", "99999"], "cannot run on CPU"),
        (["--duration", "5"], "has no unit"),
        (["--record", "/nowhere/record.json"], "cannot be written"),
    ],
)
def test_bad_usage_is_refused_before_any_test(options, message):
    result = fixedtime("selftest", *options, status=2)
    assert message in result.stderr and not result.stdout


def share_left(folder, name, *options):
    """Of the control's shift, and the channel's result."""
    options += ("--channel", name, "--duration", DURATIONS[name])
    record, _ = selftest(folder, *options, status=None)
    (channel,) = record["channels"]
    control, protected = (channel["evidence"][arm] for arm in ("control", "protected"))
    assert control["verdict"] == "leak"
    return abs(protected["shift"]["ns"] / control["shift"]["ns"]), channel["result"]


@pytest.mark.timing
@pytest.mark.parametrize(("name", "protection"), [("time", "pad"), ("l2", "cleanse")])
def test_a_channel_keeps_most_of_its_signal_only_without_its_protection(tmp_path, name, protection):
    """Whether anything at all is left depends on the CPU and its neighbours."""
    protected, _ = share_left(tmp_path, name)
    unprotected, result = share_left(tmp_path, name, "--without", protection)
    assert protected < MOST_LEFT < unprotected and result == "open"


@pytest.mark.guest
@pytest.mark.slow
def test_in_the_guest_the_modules_cleanse_and_colours_are_what_is_tested():
    """The emulator has no caches, so this shows that the test runs, and nothing of any channel."""
    script = "fixedtime colours reserve 4 >&2 && fixedtime selftest --json --duration 2s"
    result = run(ROOT / "scripts/vm", "--", "sh", "-c", script, status=None, timeout=1000)
    print(result.stderr)
    assert result.returncode in (1, 3)
    channels = json.loads(result.stdout)["channels"]
    protections = ["the pad", *["the module's cleanse"] * 5, "cache colours"]
    assert [channel["protection"] for channel in channels] == protections
    assert channels[0]["evidence"]["control"]["verdict"] == "leak"
    assert channels[-1]["result"] != "closed"
