# SPDX-License-Identifier: MIT
"""What warm mode hides of a table AES under random eviction, and what it does not."""

import json
import os
import re
from functools import cache, partial
from math import comb

import numpy as np
import pytest

from fixedtime.units import parse_time
from harness.leakcheck import assert_bounded, assert_detected, assert_quiet, examine, known_failure
from harness.support import PROGRAMS, ROOT, fixedtime, run, write_policy
from leakage.sampling import sample
from leakage.sizing import PROCESSES, sample_enough

PROGRAM = PROGRAMS / "leakage-warm"
KEY_LENGTHS = [128, 192, 256]
SAMPLES = 20_000  # in each of three processes
BOUND_NS = 10  # a tenth of one miss
TIGHT_BUDGET_NS = 7000
DRIFT_NS = 50  # of the host's speed between two processes
COMPARE = ROOT / "selftests/warm/compare.py"


@pytest.fixture(scope="module")
def encrypt(tmp_path_factory):
    """Samples the cipher under an interval whose times come from the profiler."""

    @cache
    def environment(bits):
        folder = tmp_path_factory.mktemp("warm")
        path = write_policy(folder, "[warm]\nmode = warm\n")
        profile = ["profile", "--policy", path, "--rate", 0.01]
        print(fixedtime(*profile, "--", PROGRAM, "warm", bits, 0, 200_000, errors="replace").stderr)
        times = dict(re.findall(r"^(\w*budget) = (.*)", path.read_text(), re.M))
        # At a lower rate it would hold an interrupt, and each sample take ten times as long.
        budget = f"budget = {round(2.5 * parse_time(times['budget']))}ns"
        warm = f"mode = warm\nwarm_budget = {times['warm_budget']}"
        write_policy(folder, f"[warm]\n{warm}\n{budget}\n[padded]\n{budget}\n")
        return {**os.environ, "FIXEDTIME_POLICY": str(path)}

    def sampled(interval, bits, lines, samples=SAMPLES):
        env = environment(bits)
        return sample("warm", interval, bits, lines, samples, processes=PROCESSES, env=env)

    return sampled


@pytest.fixture(scope="module")
def encrypt_tightly(tmp_path_factory):
    """The same just over the lowest warm_budget that 98% of calls meet, which holds no miss."""
    folder = tmp_path_factory.mktemp("tight")

    def under(warm_ns, interval, bits, lines, samples=SAMPLES):
        text = f"[warm]\nmode = warm\nwarm_budget = {warm_ns}ns\nbudget = {TIGHT_BUDGET_NS}ns\n"
        env = {**os.environ, "FIXEDTIME_POLICY": str(write_policy(folder, text))}
        return sample("warm", interval, bits, lines, samples, env=env)

    @cache
    def lowest(bits):
        for warm_ns in range(100, 1000, 10):
            if np.mean(under(warm_ns, "warm", bits, 0, 2000)[1] >= TIGHT_BUDGET_NS) < 0.02:
                print(f"warm_budget = {warm_ns + DRIFT_NS}ns")
                return warm_ns + DRIFT_NS
        pytest.fail("no warm_budget under 1 us lets 98% of calls exit early")

    return lambda interval, bits, *rest: under(lowest(bits), interval, bits, *rest)


def assert_hidden(encrypt, interval, bits, lines):
    assert_detected(f"unprotected, {lines} evicted", *encrypt("none", bits, lines))
    samples = sample_enough(partial(encrypt, interval, bits, lines), BOUND_NS, SAMPLES // 2)
    assert_bounded(f"{interval}, {lines} evicted", *samples, BOUND_NS, processes=PROCESSES)


def footprints(bits):
    """The lines that each class reads, and the lines of all the tables."""
    *used, total = map(int, run(PROGRAM, "none", bits, 0, 0).stdout.split())
    return np.array(used), total


def slow_exits(encrypt, bits, ns):
    """Which times are nearer to the slow exit's than to the fast one's, by ratio."""
    fast, slow = (np.median(encrypt("warm", bits, lines, 1000)[1]) for lines in (0, "all"))
    assert slow > 2 * fast
    return ns > np.sqrt(fast * slow)


def rates(classes, slow):
    return np.array([slow[classes == which].mean() for which in (0, 1)])


@pytest.mark.parametrize("bits", KEY_LENGTHS)
def test_the_declared_tables_are_all_that_the_cipher_reads(bits):
    """The program redoes the cipher with them alone, and fails if libtomcrypt disagrees."""
    (few, many), total = footprints(bits)
    assert few < many < total


@pytest.mark.timing
@pytest.mark.parametrize(
    "bits", [128, *(pytest.param(n, marks=pytest.mark.slow) for n in (192, 256))]
)
def test_warm_mode_hides_how_many_lines_missed(encrypt, bits):
    for lines in (32, "all"):
        assert_hidden(encrypt, "warm", bits, lines)


@pytest.mark.timing
@pytest.mark.slow
@pytest.mark.parametrize("bits", KEY_LENGTHS)
def test_with_one_line_evicted_only_the_choice_of_exit_tells(encrypt_tightly, bits):
    """Needs a quiet machine: noise stretches the fast exit until it covers one miss."""
    encrypt = encrypt_tightly
    assert_detected("unprotected", *encrypt("none", bits, 1))
    classes, ns = encrypt("warm", bits, 1, 5 * SAMPLES)
    assert_detected("warm", classes, ns)

    slow = slow_exits(encrypt, bits, ns)
    assert_quiet("warm, fast exits", classes[~slow], ns[~slow], BOUND_NS)
    with known_failure("on a Zen 4 the slow exits differ by 1 ns"):
        assert_quiet("warm, slow exits", classes[slow], ns[slow], BOUND_NS)


@pytest.mark.timing
def test_always_padding_hides_even_one_evicted_line(encrypt):
    assert_hidden(encrypt, "padded", 128, 1)


@pytest.mark.timing
@pytest.mark.slow
@pytest.mark.parametrize("bits", KEY_LENGTHS)
def test_the_slow_exit_is_taken_when_the_block_reads_an_evicted_line(encrypt_tightly, bits):
    encrypt = encrypt_tightly
    used, total = footprints(bits)
    print(f"\nAES-{bits}: the classes read {used} of {total} lines")
    for lines in (0, 1, 2, 4, 8, 16):
        classes, ns = encrypt("warm", bits, lines)
        examine(f"warm, {lines} evicted", classes, ns)
        measured = rates(classes, slow_exits(encrypt, bits, ns))
        predicted = np.array([1 - comb(total - n, lines) / comb(total, lines) for n in used])
        print(f"{lines:3} evicted: slow exits {measured.round(4)}, predicted {predicted.round(4)}")
        # Noise adds slow exits to both classes, and a prefetcher saves some.
        assert np.diff(measured) == pytest.approx(np.diff(predicted), abs=0.05)


def test_the_comparison_times_ways_that_give_the_same_ciphertext():
    options = ["--bits", 192, "--bytes", 48, "--milliseconds", 1, "--json"]
    costs = json.loads(run(COMPARE, *options).stdout)["192"]["48"]
    assert costs.keys() >= {"unprotected", "warm", "padded", "bearssl-ct64"}
    assert 0 <= costs.pop("slow-exits") <= 1
    assert min(costs.values()) > 0


def test_the_comparison_explains_a_bad_size():
    assert "write a multiple of 16" in run(COMPARE, "--bytes", 17, status=1).stderr
