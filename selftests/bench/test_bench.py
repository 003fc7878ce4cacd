# SPDX-License-Identifier: MIT
"""scripts/bench runs, and its record adds up. Nothing here asserts a speed."""

import json

import numpy as np
import pytest

from bench import page, release, sampling
from bench.latency import Comparison
from bench.results import Figure, Target
from bench.sampling import ROW
from fixedtime.judge import Verdict
from fixedtime.profile import plans
from fixedtime.system import pages
from harness import results_page
from harness.support import ROOT, run

BENCH = ROOT / "scripts/bench"
QUICK = "empty lengths syscalls hook startup ecdsa java-ecdsa nginx-ecdsa sleep memory".split()


def smoke(folder, *arguments):
    result = run(BENCH, "--smoke", "--output", folder, *arguments, timeout=900)
    return result.stdout, json.loads((folder / "record.json").read_text())["rows"]


def by_method(row):
    return {line["method"]: line for line in row["tables"]["methods"]}


def test_a_smoke_run_records_each_row_beside_its_baselines(tmp_path):
    text, rows = smoke(tmp_path, *QUICK)
    assert list(rows) == QUICK
    for name, row in rows.items():
        assert f"## {name}: " in text
        assert row["targets"] and row["smoke"]
    for name in ("empty", "ecdsa", "java-ecdsa"):
        methods, split = by_method(rows[name]), rows[name]["tables"]["split"][0]
        assert {"unprotected", "plain spin", "sleep", "fixedtime"} <= methods.keys()
        assert methods["unprotected"]["ratio"]["value"] == 1
        for padded in (methods["plain spin"], methods["fixedtime"]):
            assert padded["mean"]["value"] >= 0.99 * split["budget"]["value"]
            assert 0 <= padded["overtimes"]["value"] <= 1
            assert padded["verdict"].startswith(tuple(Verdict))
    assert by_method(rows["syscalls"])["sleep"]["system calls"]["value"] == pytest.approx(1, 0.2)
    # These two are counts, which no load changes.
    assert rows["syscalls"]["targets"][0]["met"] and rows["memory"]["targets"][0]["met"]
    assert release.NAME in by_method(rows["ecdsa"]) or not release.libraries()
    published = results_page.with_parts(results_page.PAGE.read_text(), page.parts(rows))
    assert "| OpenSSL ECDSA P-256 " in published and release.NAME not in published

    assert list(smoke(tmp_path, "--add", "cleansing")[1]) == [*QUICK, "cleansing"]


@pytest.mark.slow
@pytest.mark.guest
def test_every_row_runs(tmp_path):
    _, rows = smoke(tmp_path)
    assert all(row["tables"] or row["notes"] for row in rows.values())
    assert (tmp_path / "stages.png").exists()


def test_the_split_gives_each_part_its_share():
    rows = np.zeros(8, ROW)
    rows["method"] = [0, 0, 0, 0, 1, 1, 1, 1]
    rows["ns"] = [60, 60, 80, 80, 105, 105, 105, 205]
    rows["late"][-1] = 1
    split = Comparison(["none", "fixedtime"], [rows]).split("fixedtime", 100)
    parts = [split[name].value for name in ("overhead", "work's spread", "overtimes", "pad")]
    assert parts == [60, 30, 25, 5]


@pytest.mark.parametrize("verdict", Verdict)
def test_only_a_pad_that_was_found_not_to_leak_meets_its_target(verdict):
    target = Target("cheap", Figure.of([1.0], "×"), "at most", 2, verdict)
    assert target.met == (verdict == Verdict.NO_LEAK)


def test_the_floor_leaves_stalls_and_public_steps_out():
    random, samples = np.random.default_rng(0), np.zeros(10_000, pages.SAMPLE)
    stalls = 20_000 * (random.random((2, len(samples))) < 0.03)
    samples["ns"] = random.uniform(27_000, 33_000, len(samples)) + stalls[0]
    samples["stalled_ns"] = stalls[1]
    samples["key_step"][::32], samples["ns"][::32] = 1, 500_000
    mean_ns, high_ns = sampling.unstalled(plans.Work(samples))
    assert high_ns / mean_ns == pytest.approx(1.1, abs=0.02)


@pytest.mark.parametrize(
    ("shift_ns", "noise_ns", "met"), [(20, 10, True), (0, 10, False), (20, 200, False)]
)
def test_a_target_is_void_unless_half_of_a_detected_shift_is_ruled_out(shift_ns, noise_ns, met):
    random, rows = np.random.default_rng(0), np.zeros(8000, ROW)
    rows["method"], rows["class"] = random.integers(0, 2, (2, len(rows)))
    plain = 1000 + shift_ns * rows["class"] + random.normal(0, 10, len(rows))
    rows["ns"] = np.where(rows["method"], random.normal(2000, noise_ns, len(rows)), plain)
    comparison = Comparison(["none", "fixedtime"], [rows])
    assert comparison.line("none") and "no leak" in comparison.verdict("fixedtime")
    assert comparison.target("cheap", Figure.of([1.0], "×"), 2).met == met


def test_help_lists_the_rows_and_an_unknown_one_is_refused():
    assert "java-ecdsa" in run(BENCH, "--help").stdout
    assert 'there is no row "rsa2"' in run(BENCH, "rsa2", status=2).stderr
