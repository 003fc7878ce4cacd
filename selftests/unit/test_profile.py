# SPDX-License-Identifier: MIT
"""What "fixedtime profile" measures, and what it does to the file."""

import os
import resource
import signal

import numpy as np
import pytest

from fixedtime import policy
from fixedtime.profile import budgets, plans, trade
from fixedtime.system import pages
from fixedtime.units import parse_time
from harness.support import BUILD, FIXEDTIME, fixedtime, run, write_policy
from unit.calling import CALLER

GMP = "# keep me\n[powm]\nhook = libgmp.so.10:__gmpz_powm  ; and me\n"


def profile(path, *arguments, **options):
    return fixedtime("profile", "--policy", path, *arguments, **options)


def fit(table, rate=1e-5, scaled=False, absorbs=False):
    return budgets.fit(table, rate, 0, scaled, absorbs, penalty_ns=50_000)


def samples(ns, **columns):
    table = np.zeros(len(ns), pages.SAMPLE)
    for name, values in {"ns": ns, **columns}.items():
        table[name] = values
    return table


def test_a_budget_covers_the_slowest_input_and_comments_stay(tmp_path):
    text = "# top\n[quick] # first\n\n[slow]\nbudget = 1ns ; wrong\n"
    path = write_policy(tmp_path, text)
    calls = "quick 300 1000 0\nslow 200 1000 0\nslow 200 200000 0\n"
    result = profile(path, "--stress", "--rate", "0.1", "--", CALLER, input=calls)
    sections = policy.load(path)
    assert 1000 < parse_time(sections["quick"].get("budget")) < 200_000
    assert parse_time(sections["slow"].get("budget")) >= 220_000
    assert path.read_text().startswith("# top\n[quick] # first\n")
    assert " ; wrong\n" in path.read_text()
    assert "NOT protected" in result.stderr
    assert "support an overtime rate" in result.stderr


def test_each_budget_is_sized_by_the_clock_that_will_enforce_it(tmp_path):
    path = write_policy(tmp_path, "[computes]\n[blocks]\n[sleeps]\nwait = sleep\n")
    calls = "computes 50 100000 0\nblocks 20 -2000000 0\nsleeps 20 20000000 0\n"
    result = profile(path, "--", CALLER, input=calls)
    computes, blocks, sleeps = policy.load(path).values()
    assert (computes.get("profiled_clock"), computes.get("stalls")) == ("cpu", None)
    assert blocks.get("profiled_clock").startswith("wall") and blocks.get("stalls") == "absorb"
    assert parse_time(blocks.get("budget")) > 2_000_000
    assert sleeps.get("profiled_clock") == "wall under load"
    assert "it blocks, so it gets stalls = absorb" in result.stderr


def test_load_is_added_once_the_work_is_seen_to_block(tmp_path):
    path = write_policy(tmp_path, "[a]\n")
    profile(path, "--", CALLER, input="a 3 -1000 0\na 30 20000000 0\n")
    assert policy.load(path)["a"].get("profiled_clock") == "wall under load"


def test_a_noisy_host_does_not_inflate_a_budget_that_is_credited():
    away = np.arange(1000) * 10_000
    table = samples(400_000 + away, away_ns=away, preemptions=np.arange(1000) % 2)
    assert fit(table).budget_ns == 400_000
    assert fit(table, absorbs=True).budget_ns > 10_000_000


def test_slow_inputs_count_though_they_are_always_preempted():
    table = samples([1000] * 90 + [9_000_000] * 10, preemptions=[0] * 90 + [1] * 10)
    table["away_ns"][90:] = 4_000_000
    assert fit(table).budget_ns == 5_000_000


def test_a_hooked_function_is_profiled_with_its_build(tmp_path):
    path = write_policy(tmp_path, GMP)
    result = profile(path, "--", BUILD / "examples/powm", "100")
    assert result.stdout.count("\n") == 101
    assert "120 calls" in result.stderr
    assert path.read_text().startswith(GMP)
    assert len(policy.load(path)["powm"].get("profiled_builds")) == 12


@pytest.mark.parametrize(
    ("text", "arguments", "complaint"),
    [
        (GMP + "[idle]\nhook = libgmp.so.10:__gmpz_nextprime\n", ["5"], "[idle] was never called"),
        (GMP, ["0"], "ended with status 2"),
    ],
)
def test_a_failed_profile_leaves_the_file_alone(tmp_path, text, arguments, complaint):
    path = write_policy(tmp_path, text)
    assert complaint in profile(path, "--", BUILD / "examples/powm", *arguments, status=2).stderr
    assert path.read_text() == text


def test_a_folder_that_cannot_be_written_is_refused_before_the_command_runs(tmp_path):
    path = write_policy(tmp_path, "[a]\n")
    tmp_path.chmod(0o555)
    as_any_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = run(*as_any_user, FIXEDTIME, "profile", "--policy", path, "echo", "ran", status=2)
    assert "cannot write in" in result.stderr and not result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has capabilities to drop")
def test_a_server_that_drops_its_capabilities_is_profiled(tmp_path):
    path = write_policy(tmp_path, "[a]\n")
    profile(path, "--", "setpriv", "--bounding-set=-sys_ptrace", CALLER, input="a 5 1000 0\n")
    assert policy.load(path)["a"].get("budget")


def test_a_command_that_never_ends_is_stopped_after_the_duration(tmp_path):
    path = write_policy(tmp_path, "[a]\n")
    profile(path, "--duration", "2s", "--", CALLER, input="a 999999999 100000 0\n")
    assert parse_time(policy.load(path)["a"].get("budget")) > 100_000


@pytest.mark.parametrize("on_overflow", [signal.SIG_IGN, signal.SIG_DFL], ids=["full", "killed"])
def test_a_write_that_breaks_off_leaves_the_old_file_whole(tmp_path, on_overflow):
    text = "[a]\nbudget = 1ms\n" + "# filler\n" * 100
    path = write_policy(tmp_path, text)
    script = f"""
import pathlib, resource, signal
from fixedtime import policy
signal.signal(signal.SIGXFSZ, signal.Handlers({on_overflow.value}))
resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100))
policy.update(pathlib.Path({str(path)!r}), {{"a": {{"budget": "2ms"}}}})
"""
    status = 1 if on_overflow == signal.SIG_IGN else -signal.SIGXFSZ
    environment = {"PYTHONPATH": BUILD / "lib/fixedtime/python"}
    run("/usr/bin/python3", "-Bc", script, env=environment, cwd=tmp_path, status=status)
    assert path.read_text() == text


def test_disturbed_samples_are_left_out():
    table = samples([1000] * 98 + [9000, 70_000], interrupts=[0] * 98 + [1, 1])
    table["preemptions"][99], table["away_ns"][99] = 1, 60_000
    assert fit(table).budget_ns == 1000
    assert fit(table, absorbs=True).budget_ns == 70_000


def test_slow_inputs_count_though_they_are_always_interrupted():
    table = samples([1000] * 90 + [5_000_000] * 10, interrupts=[0] * 90 + [2] * 10)
    fitted = fit(table)
    assert fitted.budget_ns >= 4_900_000


def test_the_supported_rate_follows_the_sample_count():
    for count in (1000, 300_000):
        fitted = fit(samples([500] * count), rate=1e-6)
        assert fitted.supported_rate == pytest.approx(3 / count, rel=0.01)


def test_a_budget_is_fitted_to_the_length():
    length = np.arange(1000)
    fitted = fit(samples(2000 + 40 * length, length=length), scaled=True)
    assert (fitted.budget_ns, fitted.per_unit_ns) == (2000, 40)


@pytest.mark.parametrize(
    ("slow_ns", "margin", "expected"), [(200, 0.1, 220), (600, 0.1, 400), (200, 3, 400)]
)
def test_neither_noise_nor_the_margin_stretches_the_warm_budget(slow_ns, margin, expected):
    table = samples([200] * 100 + [slow_ns] * 900 + [5000] * 1000, evicted=[0] * 1000 + [1] * 1000)
    assert budgets.fit_warm(table, fit(table), margin) == pytest.approx(expected, abs=1)


def test_the_default_leaves_a_long_calls_stalls_out_and_a_short_calls_tail_in():
    long, short = ([ns] * 9995 + [4 * ns] * 5 for ns in (700_000, 1000))
    assert fit(samples(long), rate=None).budget_ns == 700_000
    assert fit(samples(short), rate=None).budget_ns == 4000


@pytest.mark.parametrize("absorbs", [False, True])
@pytest.mark.parametrize("count", [100, 400, 3000])
def test_cold_calls_and_pauses_do_not_size_a_default_budget(count, absorbs):
    ns = np.random.default_rng(0).uniform(6e6, 8e6, count)
    ns[[0, 1, count // 2]] = 230e6, 60e6, 90e6
    assert 7.9e6 <= fit(samples(ns), rate=None, absorbs=absorbs).budget_ns <= 12e6
    assert fit(samples(ns), rate=1e-5, absorbs=absorbs).budget_ns == 230e6


@pytest.mark.parametrize("absorbs", [False, True])
def test_a_default_budget_covers_a_slow_class_that_comes_back(absorbs):
    ns = [100_000] * 970 + [50_000_000] * 30
    assert fit(samples(ns), rate=None, absorbs=absorbs).budget_ns == 50_000_000


def test_the_profilers_own_load_stretches_an_absorbing_budget_only_so_far():
    away = np.arange(1000) * 100_000
    for work_ns, expected in (100_000, 8_000_000), (20_000_000, 30_000_000):
        table = samples(work_ns + away, away_ns=away, preemptions=away > 0)
        assert fit(table, rate=None, absorbs=True).budget_ns == expected


def test_time_that_a_preempted_call_spent_blocked_is_its_own():
    table = samples([20_000_000] * 50, away_ns=19_900_000, preemptions=2, blocked=1)
    assert fit(table, rate=None, absorbs=True).budget_ns == 20_000_000


@pytest.mark.parametrize(
    ("away_ns", "expected"), [(8_000_000, 8_000_000), (60_000_000, 63_000_000)]
)
def test_calls_that_only_blocked_tell_load_from_work_in_the_others(away_ns, expected):
    away = np.array([0, away_ns, away_ns] * 100)
    table = samples(3_000_000 + away, away_ns=away, preemptions=2 * (away > 0), blocked=1)
    assert fit(table, rate=None, absorbs=True).budget_ns == expected


def test_a_handful_of_calls_cannot_tell_load_from_a_slow_input():
    away = np.array([0, 20_000_000] * 2)
    table = samples(500_000 + away, away_ns=away, preemptions=2 * (away > 0), blocked=1)
    assert fit(table, rate=None, absorbs=True).budget_ns == 20_500_000


def test_a_warm_up_neither_sizes_a_default_budget_nor_ends_the_credit():
    table = samples([90_000_000] * 25 + [7_000_000] * 275, blocked=[1] * 25 + [0] * 275)
    assert not budgets.blocks(table)
    assert fit(table, rate=None).budget_ns == 10_500_000


def test_a_few_blocks_leave_the_credit_on_but_are_charged_in_full():
    table = samples([1000] * 195 + [1500] * 5, blocked=[0] * 195 + [1] * 5)
    table["away_ns"][195:] = 1400
    assert not budgets.blocks(table) and budgets.blocks(table[180:])
    assert fit(table, rate=None).budget_ns == 1500


def test_a_step_is_left_out_of_its_kinds_budget_and_kinds_are_sized_apart():
    ns = [700_000] * 62 + [1_100_000] * 2 + [40_000] * 10
    kind, step = [1] * 30 + [3] * 34 + [2] * 10, [0] * 62 + [1] * 2 + [0] * 10
    work = plans.Work(samples(ns, kind=kind, key_step=step), ["RSA-2048", "ED25519", "RSA-2048"])
    assert plans.plan(work, None, 0).keys() == {
        "budget": "1.1ms",
        "key_budgets": "RSA-2048 700us, RSA-2048/renewal 400us, ED25519 40us",
    }


def test_the_cost_of_a_choice_counts_the_rungs_and_the_pad():
    work = plans.Work(samples([1000] * 98 + [1500, 3000]))
    loose, _, strict = trade.choices(work, (0.1, 0.01, 1e-3, 1e-4), 0, pad=50)
    assert (loose.budget_ns, loose.overruns, loose.mean_ns) == (1000, 0.02, 1090)
    assert (strict.budget_ns, strict.overruns, strict.mean_ns) == (3000, 0, 3050)


def test_the_report_shows_the_trade_and_draws_it_on_request(tmp_path):
    path, picture = write_policy(tmp_path, "[a$x$]\n"), tmp_path / "trade.png"
    assert "unknown format" in profile(path, "--plot", "a.bmp", "true", status=2).stderr
    result = profile(path, "--plot", picture, "--", CALLER, input="a$x$ 500 50000 0\n")
    (written,) = (line for line in result.stderr.splitlines() if line.endswith("written"))
    assert float(written.split()[-2].rstrip("×")) >= 1
    assert "a call will take about" in result.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_long_profile_is_replayed_by_a_fair_sample(monkeypatch):
    monkeypatch.setattr(trade, "MAX_REPLAYED", 20_000)
    (loose,) = trade.choices(plans.Work(samples(([1000] * 31 + [1500]) * 20_000)), [0.1], 0, 0)
    assert loose.overruns == pytest.approx(1 / 32, rel=0.2)
