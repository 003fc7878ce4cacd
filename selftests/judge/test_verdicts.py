# SPDX-License-Identifier: MIT
"""What the judge and `fixedtime analyze` answer, and how they say it."""

import json
import os
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from fixedtime import plot, timings
from fixedtime.errors import UserError
from fixedtime.judge import Verdict, judge, judge_timings
from fixedtime.units import format_time, parse_time
from harness import leakcheck
from harness.support import FIXEDTIME, fixedtime


def sample(count=6000, shift=0.0, classes=2):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, count)
    return labels, rng.normal(500, 10, count) + shift * (labels == classes - 1)


def saved(folder, classes, ns, names=None):
    timings.write(folder / "timings.csv", timings.Timings.of(classes, ns, names))
    return folder / "timings.csv"


def test_too_few_samples_are_inconclusive_unless_they_show_a_leak():
    assert "too few samples" in judge(*sample(1500)).reason
    assert judge(*sample(1500)).verdict == Verdict.INCONCLUSIVE
    assert judge(*sample(40), bound_ns=1e6).verdict == Verdict.INCONCLUSIVE
    assert judge(*sample(300, shift=100)).verdict == Verdict.LEAK
    assert judge([0, 1], [5, 9]).verdict == Verdict.INCONCLUSIVE


def test_a_bound_passes_only_if_the_data_rule_it_out():
    assert judge(*sample(), bound_ns=5).verdict == Verdict.NO_LEAK
    assert judge(*sample(), bound_ns=0.5).verdict == Verdict.INCONCLUSIVE


def test_a_clock_that_never_moves_supports_no_fine_bound():
    classes = np.arange(4000) % 2
    assert judge(classes, np.full(4000, 1e6), bound_ns=10).verdict == Verdict.INCONCLUSIVE
    assert judge(classes, np.zeros(4000)).verdict == Verdict.INCONCLUSIVE


def test_a_high_rung_neither_hides_a_shift_nor_widens_the_bound():
    classes, ns = sample()
    plain = judge(classes, ns).bound_ns
    ns[::500] *= 2**20
    assert judge(classes, ns).bound_ns < 1.2 * plain
    assert judge(classes, ns + 3 * classes).verdict == Verdict.LEAK


@pytest.mark.parametrize("stretch", [3000, 100, 8])
def test_classes_taken_in_stretches_are_inconclusive(stretch):
    result = judge(np.arange(6000) // stretch % 2, sample()[1] + np.linspace(0, 100, 6000))
    assert (result.verdict, result.bound_ns) == (Verdict.INCONCLUSIVE, None)
    assert "not interleaved" in result.reason


def test_alternating_classes_stay_quiet_on_drift():
    ns = sample()[1] + np.linspace(0, 500, 6000)
    assert judge(np.arange(6000) % 2, ns).verdict == Verdict.NO_LEAK


def test_samples_sorted_by_time_are_never_a_pass():
    classes, ns = sample(shift=1)
    assert judge(classes[np.argsort(ns)], np.sort(ns)).verdict == Verdict.INCONCLUSIVE


def test_the_odd_one_of_many_classes_is_named():
    result = judge(*sample(12_000, shift=5, classes=5), names="abcde")
    assert result.verdict == Verdict.LEAK
    assert result.compared[1] == "e"
    assert judge(*sample(12_000, classes=5)).verdict == Verdict.NO_LEAK


@pytest.mark.parametrize(
    ("shift", "options", "status", "word"),
    [(0, [], 0, "NO LEAK: "), (5, [], 1, "\nLEAK: "), (0, ["--bound=.1ns"], 3, "INCONCLUSIVE: ")],
)
def test_the_exit_status_is_the_verdict(tmp_path, shift, options, status, word):
    path = saved(tmp_path, *sample(shift=shift))
    assert word in fixedtime("analyze", path, *options, status=status).stdout


def test_rows_grouped_afterwards_are_judged_on_request(tmp_path):
    classes, ns = sample(shift=5)
    order = np.argsort(classes, kind="stable")
    path = saved(tmp_path, classes[order], ns[order])
    assert "--interleaved" in fixedtime("analyze", path, status=3).stdout
    fixedtime("analyze", path, "--interleaved", status=1)


@pytest.mark.parametrize("option", ["--bound=5", "--plot=a.txt", "--plot=absent/a.png"])
def test_bad_options_are_refused_by_name(tmp_path, option):
    result = fixedtime("analyze", saved(tmp_path, *sample()), option, status=2, cwd=tmp_path)
    assert result.stderr.startswith(f"fixedtime: {option.partition('=')[0]}")


def test_names_stay_text_in_json_and_plots(tmp_path):
    names = ['"a", <b>', r"_$\broken{$"]
    path, picture = saved(tmp_path, *sample(shift=5), names), tmp_path / "plot.svg"
    record = json.loads(fixedtime("analyze", path, "--json", "--plot", picture, status=1).stdout)
    assert record["compared"] == names
    assert record["shift"]["low_ns"] < 5 < record["shift"]["high_ns"] == record["bound_ns"]
    assert names[1] in picture.read_text()
    ElementTree.parse(picture)


def test_control_characters_in_names_do_not_reach_the_terminal(tmp_path):
    output = fixedtime("analyze", saved(tmp_path, *sample(), ["a", "\x1b[2J"])).stdout
    assert "\x1b" not in output
    assert r"\x1b[2J" in output


def test_before_and_after_plot_takes_degenerate_data(tmp_path):
    runs = [timings.Timings.of([0, 1], [0, 0]), timings.Timings.of(*sample())]
    plot.plot_before_after(tmp_path / "plot.png", *[(t, judge_timings(t)) for t in runs])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_leak_tests_export_their_data_and_fail_on_the_wrong_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("FIXEDTIME_TIMINGS", str(tmp_path))
    leakcheck.assert_detected("1 against 11", *sample(shift=5))
    (path,) = tmp_path.glob("*/1-against-11/timing.csv")
    assert judge_timings(timings.read(path)).shift.ns == pytest.approx(5, abs=1)
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        leakcheck.assert_quiet("few", *sample(100))
    with pytest.raises(AssertionError, match="NO LEAK"):
        leakcheck.assert_detected("none", *sample())


@pytest.mark.slow
def test_cost_grows_linearly_to_ten_million_samples(tmp_path):
    seconds = []
    for count in (10**6, 10**7):
        classes, ns = sample(count)
        child = subprocess.Popen([FIXEDTIME, "analyze", saved(tmp_path, classes, ns.round(2))])
        _, status, usage = os.wait4(child.pid, 0)
        seconds.append(usage.ru_utime + usage.ru_stime)
        print(f"{count:,} samples: {seconds[-1]:.1f} s, {usage.ru_maxrss >> 10} MiB")
        assert status == 0
        assert usage.ru_maxrss < 1 << 20
    assert seconds[1] < 15 * seconds[0]


@pytest.mark.parametrize("text", ["1.5 ms", "1500us", "1500µs", "1500 μs", ".0015S"])
def test_times_are_read_as_people_write_them(text):
    assert parse_time(text) == 1_500_000


@pytest.mark.parametrize("text", ["12", "0ms", "-1ms", "1,500ms", "1h", "nan s", "9" * 30 + "s"])
def test_doubtful_times_are_refused(text):
    with pytest.raises(UserError, match=text):
        parse_time(text)


def test_times_are_shown_in_a_fitting_unit():
    shown = [format_time(ns) for ns in (0.0123, 999.9, -16_240, 5e12)]
    assert shown == ["0.0123 ns", "1 µs", "-16.2 µs", "5000 s"]


def test_frequent_overtimes_do_not_widen_the_bound_on_the_shift():
    draw = np.random.default_rng(1)
    classes = draw.integers(2, size=2000)
    ns = 1e6 * (1 + (draw.random(2000) < 0.08)) + draw.normal(0, 100, 2000)
    assert judge(classes, ns).bound_ns < 100
    assert judge(classes, ns + 500 * classes).shift.ns == pytest.approx(500, abs=100)
