# SPDX-License-Identifier: MIT
"""A hooked function behaves as before, and every way out of it is padded."""

import shutil
import signal
from pathlib import Path

import pytest

from harness.hooking import (
    BUDGET_NS,
    CALLER,
    HELPER,
    HOOKS,
    ROUNDS,
    SUBJECT,
    assert_padded,
    build_id,
    hook_policy,
    offset_of,
    preloaded,
)
from harness.support import ROOT, run, write_policy


def call(folder, scenario, *symbols, extra="", **options):
    hooks = [symbol if ":" in symbol else f"libsubject.so:subject_{symbol}" for symbol in symbols]
    policy = hook_policy(folder, *hooks, extra=extra)
    return run(CALLER, scenario, env=preloaded(policy) | options.pop("env", {}), **options)


def test_an_unhooked_call_is_neither_padded_nor_counted(tmp_path):
    shortest_ns, counted = map(int, call(tmp_path, "add", "tiny").stdout.split())
    assert shortest_ns < BUDGET_NS
    assert counted == 0


@pytest.mark.parametrize(
    ("scenario", "symbol"),
    [
        ("add", "add"),
        ("stack_arguments", "many"),
        ("struct_return", "large"),
        ("varargs", "variadic"),
        ("x87", "x87"),
        ("keeps_errno", "swap_errno"),
        ("recursion", "recurse"),
        ("backtrace", "run"),
        ("tiny", "tiny"),
        ("load_first", "loads_first"),
        ("ifunc", "indirect"),
        ("inner", "inner"),
        ("clone", "add"),
        ("own", "caller:own_function"),
    ],
)
def test_any_function_is_padded_and_keeps_its_results(tmp_path, scenario, symbol):
    assert_padded(call(tmp_path, scenario, symbol))


def test_a_function_that_the_pad_itself_calls_can_be_hooked(tmp_path):
    assert_padded(call(tmp_path, "libc", "libc.so.6:getrandom"))


def test_the_helpers_own_calls_are_not_padded(tmp_path):
    result = call(tmp_path, "nothing", "libc.so.6:strncmp", "libc.so.6:mprotect", "add", timeout=30)
    assert_padded(result, calls=0, at_least_ns=0)


def test_a_moved_branch_goes_both_ways(tmp_path):
    assert_padded(call(tmp_path, "branch_first", "branches_first"), 2 * ROUNDS, 2 * BUDGET_NS)


def test_tail_calls_between_hooks_are_one_call(tmp_path):
    assert_padded(call(tmp_path, "tail_calls", "is_even", "is_odd"))


@pytest.mark.parametrize("feature", ["sse", "avx", "avx512bw"])
def test_every_scratch_register_survives(tmp_path, feature):
    if feature not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU has no {feature}")
    assert_padded(call(tmp_path, f"{feature}_registers", "touches_nothing"))


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "feature"), [("Nehalem", "sse"), ("max,-avx512f", "avx")])
def test_registers_survive_on_cpus_with_narrower_vectors(cpu, feature):
    policy = "[test]\\nhook=libsubject.so:subject_touches_nothing\\nbudget=20ms\\nwait=sleep"
    script = (
        f"printf '{policy}' >/tmp/policy && "
        f"FIXEDTIME_POLICY=/tmp/policy LD_PRELOAD={HELPER} {CALLER} {feature}_registers"
    )
    machine = ["--qemu", "-cpu", "--qemu", cpu]
    assert_padded(run(ROOT / "scripts/vm", *machine, "--", "sh", "-c", script, timeout=900))


def test_each_thread_is_padded(tmp_path):
    assert_padded(call(tmp_path, "threads", "add"), calls=4 * ROUNDS)


@pytest.mark.parametrize(("scenario", "symbol"), [("forked_worker", "add"), ("by_exit", "run")])
def test_a_forked_worker_is_padded_and_counts_for_itself(tmp_path, scenario, symbol):
    assert_padded(call(tmp_path, scenario, symbol), calls=0)


@pytest.mark.parametrize(
    "scenario",
    [
        "by_exception",
        "by_longjmp",
        "by__longjmp",
        "by_siglongjmp",
        "by_longjmp_chk",
        "by_setcontext",
        "longjmp_within",
        "from_signal_stack",
        "alarm_in_the_pad",
        "by_pthread_exit",
        "by_pthread_exit_in_cxx",
        "by_cancellation",
        "hooked_start_routine",
    ],
)
def test_every_way_out_is_padded(tmp_path, scenario):
    assert_padded(call(tmp_path, scenario, "run"))


def test_an_exception_passes_a_call_that_was_moved(tmp_path):
    assert_padded(call(tmp_path, "exception_through_moved_call", "calls_first"))


def test_an_exception_ends_nested_intervals_in_order(tmp_path):
    inner = "[inner]\nhook = libsubject.so:subject_calls_first\nbudget = 1us"
    assert_padded(call(tmp_path, "exception_through_two_hooks", "run", extra=inner))


def test_an_exit_that_cannot_be_seen_stops_the_next_call(tmp_path):
    result = call(tmp_path, "by_builtin_longjmp", "run", status=-signal.SIGABRT)
    assert "left by __builtin_longjmp" in result.stderr


@pytest.mark.parametrize(
    ("scenario", "calls"),
    [
        ("coroutine_on_a_lower_stack", 2),
        ("coroutine_on_a_higher_stack", 2),
        ("coroutines_that_end_in_any_order", 3),
        ("coroutine_inside_a_call", 2),
        ("coroutine_switched_by_assembly", 2),
        ("handler_in_the_work", 2),
        ("handler_in_the_pad", 2),
        ("handler_on_its_own_stack", 2),
        ("handler_that_jumps_back_into_the_work", 2),
    ],
)
def test_calls_that_share_a_thread_each_get_a_pad(tmp_path, scenario, calls):
    assert_padded(call(tmp_path, scenario, "run"), calls * ROUNDS)


def test_a_handler_from_before_the_library_was_loaded_gets_its_pad(tmp_path):
    assert_padded(call(tmp_path, "handler_before_dlopen", "libplugin.so:subject_run"), 2 * ROUNDS)


def test_a_coroutine_that_changes_thread_inside_a_call_is_stopped(tmp_path):
    result = call(tmp_path, "coroutine_that_migrates", "run", status=-signal.SIGABRT)
    assert "moved to another thread" in result.stderr


@pytest.mark.parametrize("scenario", ["storm_of_jumps", "storm_of_calls", "storm_of_both"])
def test_a_signal_may_land_anywhere_in_a_call(tmp_path, scenario):
    """The budget is so short that many land in the begin or the end. The program times itself."""
    policy = write_policy(tmp_path, "[test]\nhook = libsubject.so:subject_add\nbudget = 1us\n")
    counted = int(run(CALLER, scenario, env=preloaded(policy)).stdout.split()[1])
    assert counted > 1000


@pytest.mark.parametrize("scenario", ["dlopen", "dlmopen"])
def test_a_library_is_hooked_each_time_it_is_loaded(tmp_path, scenario):
    assert_padded(call(tmp_path, scenario, "libplugin.so:subject_add"))


def test_a_call_from_a_library_constructor_is_padded(tmp_path):
    early = {"SUBJECT_CALL_EARLY": 1}
    assert_padded(call(tmp_path, "add", "add", env=early), calls=1 + ROUNDS)
    assert_padded(call(tmp_path, "dlopen", "libplugin.so:subject_add", env=early), 2 * ROUNDS)


@pytest.mark.parametrize(
    ("suffix", "hooked"), [("@SUBJECT_1", [1]), ("@@SUBJECT_2", [2]), ("", [1, 2])]
)
def test_a_version_selects_one_function_and_no_version_all(tmp_path, suffix, hooked):
    for version in (1, 2):
        result = call(tmp_path, f"version_{version}", f"versioned{suffix}")
        assert int(result.stdout.split()[1]) == (ROUNDS if version in hooked else 0)


@pytest.mark.parametrize("program", ["caller", "caller-no-pie"])
@pytest.mark.parametrize("prefix", ["", "stripped:"])
def test_a_stripped_function_is_found_by_build_id(tmp_path, program, prefix):
    stripped = tmp_path / "stripped"
    run("strip", "-o", stripped, HOOKS / program)
    hook = f"{prefix}{build_id(stripped)}+{offset_of(HOOKS / program, 'own_function')}"
    env = preloaded(hook_policy(tmp_path, hook)) | {"LD_LIBRARY_PATH": HOOKS}
    assert_padded(run(stripped, "own", env=env))


@pytest.mark.parametrize("absolute", [True, False])
def test_a_library_is_named_by_its_path(tmp_path, absolute):
    shutil.copy(SUBJECT, tmp_path)
    hook = f"{tmp_path if absolute else '.'}/libsubject.so:subject_add"
    assert_padded(call(tmp_path, "add", hook, env={"LD_LIBRARY_PATH": tmp_path}))


def test_skip_leaves_only_the_size_query_alone(tmp_path):
    skip = "skip = arg1 == NULL"
    assert_padded(call(tmp_path, "size_query", "sized", extra=skip), calls=0, at_least_ns=0)
    assert_padded(call(tmp_path, "length_30", "sized", extra=skip))


def test_skip_does_not_reach_a_preset_in_the_same_section(tmp_path):
    policy = hook_policy(tmp_path, "libplugin.so:f", extra="skip = arg3 == NULL\npreset = crypt")
    script = (
        "import ctypes, time; crypt = ctypes.CDLL('libcrypt.so.1').crypt_rn; start = time.time_ns()"
        "\ncrypt(b'', b'', None, 0); print(time.time_ns() - start)"
    )
    assert int(run("/usr/bin/python3", "-Sc", script, env=preloaded(policy)).stdout) >= BUDGET_NS


def test_the_budget_grows_with_a_length_on_the_stack(tmp_path):
    result = call(tmp_path, "length_30", "sized", extra="length = arg7\nper_unit = 1ms")
    assert_padded(result, at_least_ns=BUDGET_NS + 30_000_000)


@pytest.mark.parametrize("order", ["{helper}:libjemalloc.so.2", "libjemalloc.so.2:{helper}"])
def test_start_up_does_not_deadlock_beside_another_allocator(tmp_path, order):
    env = {"LD_PRELOAD": order.format(helper=HELPER), "MALLOC_CONF": "stats_print:true"}
    result = call(tmp_path, "dlopen", "libplugin.so:subject_add", env=env, timeout=30)
    assert_padded(result)
    assert "jemalloc statistics" in result.stderr
