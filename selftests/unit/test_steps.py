# SPDX-License-Identifier: MIT
"""A public step moves the deadline of the section that it names, and of no other.

A budget that must not be spent is far longer than the test's patience.
"""

import pytest

from fixedtime import policy
from fixedtime.units import parse_time
from harness.support import BUILD, fixedtime, run, write_policy

# Each argument is a call, as in "outer(step(5),1)": a number is milliseconds of work.
PROGRAM = f"""
import ast, ctypes, sys, time
core = ctypes.CDLL("{BUILD}/lib/libfixedtime.so.1")

def perform(node):
    if isinstance(node, ast.Constant):
        end = time.thread_time() + node.value / 1000
        while time.thread_time() < end:
            pass
        return
    interval = ctypes.c_void_p()
    assert not core.fixed_time_lookup(node.func.id.encode(), ctypes.byref(interval))
    assert not core.fixed_time_begin(interval)
    for inner in node.args:
        perform(inner)
    assert not core.fixed_time_end(interval)

for call in sys.argv[1:]:
    tree, start = ast.parse(call, mode="eval").body, time.monotonic()
    perform(tree)
    print((time.monotonic() - start) * 1000)
"""
COMMAND = ["/usr/bin/python3", "-Sc", PROGRAM]
POLICY = """
[outer]
budget = 10ms
wait = sleep
[step]
step_of = outer
budget = 100ms
wait = sleep
[endless]
step_of = outer
budget = 1000s
[other]
budget = 10ms
wait = sleep
"""


def milliseconds(folder, *calls):
    environment = {"FIXEDTIME_POLICY": write_policy(folder, POLICY)}
    return list(map(float, run(*COMMAND, *calls, env=environment).stdout.split()))


def test_each_run_of_a_step_adds_its_budget(tmp_path):
    calls = "outer()", "outer(step())", "outer(step(), other(step()))", "step()"
    for ms, least in zip(milliseconds(tmp_path, *calls), (10, 110, 210, 100), strict=True):
        assert ms >= least


def test_a_step_adds_nothing_in_another_section_or_in_another_step(tmp_path):
    calls = "other(endless())", "other(outer(endless()))", "outer(step(endless()))"
    assert min(milliseconds(tmp_path, *calls)) >= 10


def test_profile_sizes_the_step_and_leaves_it_out_of_the_outer_budget(tmp_path):
    path = write_policy(tmp_path, "[outer]\n[step]\nstep_of = outer\n")
    calls = ["outer(1)", "outer(1, step(30))"] * 6
    options = ["--rate", 0.4, "--stress=none"]
    result = fixedtime("profile", "--policy", path, *options, "--", *COMMAND, *calls)
    outer, step = (parse_time(each.get("budget")) for each in policy.load(path).values())
    assert 1e6 < outer < 30e6 < step
    assert "6 calls were steps of [outer]" in result.stderr


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("step_of = nowhere", "there is no section [nowhere]"),
        ("step_of = a", "[a] is a step itself"),
        ("step_of = b\n[b]\nbudget = 1ms\nmode = constant-trace", "mode = pad here and in [b]"),
        ("key_budgets = RSA-2048 1ms", "only the OpenSSL presets"),
        ("key_budgets = RSA-2048 1", 'at RSA-2048: budget "1" has no unit'),
        ("key_budgets = RSA-2048 1,5ms", "has no unit"),
        ("key_budgets = RSA-2048", "write a kind and a time"),
        ("key_budgets = RSA-2048 1ms,", "write a kind and a time"),
        ("key_budgets = RSA-2048 1ms, RSA-2048 2ms", "RSA-2048 twice"),
        ("key_budgets = RSA-2048/renewal 1ms", "but not that kind itself"),
        ("key_budgets = RSA-2048/renew 1ms", "KIND/renewal"),
        ("key_budgets = " + ", ".join(f"RSA-{i} 1ms" for i in range(33)), "limit of 32"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, lines, complaint):
    path = write_policy(tmp_path, f"[a]\nbudget = 1ms\n{lines}\n")
    with pytest.raises(policy.UserError, match=":3: ") as refusal:
        policy.load(path)
    assert complaint in str(refusal.value)


def test_the_canonical_form_reads_back_the_same(tmp_path):
    keys = "key_budgets = B/renewal\t0.5 MS ,A 1us,B 2ms"
    text = f"[a]\npreset = openssl-sign\nbudget = 1ms\n{keys}\n[s]\nstep_of = a\nbudget = 1ms\n"
    canonical = policy.canonical(policy.load(write_policy(tmp_path, text)))
    assert "key_budgets = B 2ms, B/renewal 500us, A 1us\n" in canonical
    assert "step_of = a\n" in canonical
    assert policy.canonical(policy.load(write_policy(tmp_path, canonical))) == canonical
