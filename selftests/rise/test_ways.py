# SPDX-License-Identifier: MIT
"""By every way in, a class that overruns is told apart a few times, and not at every probe."""

import os
import signal
import subprocess
import time

import pytest

from evidence import sampling, subjects
from evidence.cells import Cell
from harness.support import FIXEDTIME, PROGRAMS, ROOT, fixedtime, write_policy

MS = 1_000_000
PROBES, TELLING = 100, 8
NATIVE = PROGRAMS / "rise-ways"
WAYS = {
    "api": ([NATIVE, "api"], ""),
    "ticket": ([NATIVE, "ticket"], ""),
    "hook": ([NATIVE, "hook"], "hook = rise-ways:work"),
    "reply": ([NATIVE, "reply"], "hook = rise-ways:work\nuntil = reply"),
    "python": ([subjects.PYTHON, "-B", ROOT / "selftests/rise/way.py"], "hook = python:way:work"),
    "java": ([*subjects.JAVA, PROGRAMS / "rise.jar", "Way"], "hook = java:Way#work"),
}


def told(folder, way, budget_ns, keys, probes, harmless):
    """The probes of the slow class that take clearly longer than the call before."""
    command, hook = WAYS[way]
    policy = write_policy(folder, f"[subject]\n{hook}\nbudget = {budget_ns}ns\n{keys}\n")
    pair = [*[0] * harmless, 0, *[0] * harmless, 7 * budget_ns // 2]
    works = pair * (probes // 2)
    result = fixedtime(
        *("run", "--policy", policy, "--", *command), input="\n".join(map(str, works)), timeout=600
    )
    seen = list(map(int, result.stdout.split()))
    assert len(seen) == len(works)
    count = sum(seen[i] > 1.5 * seen[i - 1] for i, work_ns in enumerate(works) if work_ns)
    print(f"\n{way}, {keys or 'by default'}: {count} of {probes} probes tell")
    return count, result.stderr


@pytest.mark.timing
@pytest.mark.parametrize("way", WAYS)
def test_few_probes_tell_a_class_that_overruns(tmp_path, way):
    assert told(tmp_path, way, 5 * MS // 2, "rise = no", PROBES, 0)[0] > 40
    count, errors = told(tmp_path, way, 5 * MS // 2, "", PROBES, 0)
    assert count <= TELLING
    assert "[subject] overran, so its budget has risen to " in errors


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_harmless_calls_between_the_probes_do_not_help(tmp_path, way):
    assert told(tmp_path, way, 10 * MS, "rise = no", 24, 19)[0] > TELLING
    assert told(tmp_path, way, 10 * MS, "", PROBES, 19)[0] <= TELLING


def mean_gap(classes, ns):
    return ns[classes == 1].mean() - ns[classes == 0].mean()


@pytest.mark.timing
@pytest.mark.slow
def test_a_class_that_sleeps_keeps_little_of_its_gap_beside_two_neighbours():
    cell = Cell("nap", subjects.hook("nap", 0, 2 * MS), None, 1500, 2, "light")
    with sampling.neighbour("light", max(os.sched_getaffinity(0))):
        measured = sampling.measure(cell)
    before, after = mean_gap(*measured.unprotected), mean_gap(*measured.protected)
    print(f"\nunder {measured.budget_ns:.0f} ns, a gap of {before:.0f} ns became {after:.0f} ns")
    assert before > MS and abs(after) < before / 50


@pytest.mark.timing
@pytest.mark.slow
def test_one_stop_leaves_no_leak_beside_a_neighbour(tmp_path):
    policy = write_policy(tmp_path, "[subject]\nbudget = 500us\n")
    cpu, output = max(os.sched_getaffinity(0)), tmp_path / "rows"

    def gap(way):
        works = ["taskset", "-c", cpu, PROGRAMS / "leakage-works", way, "multiply", 62_000, 376_000]
        command = map(str, [FIXEDTIME, "run", "--policy", policy, "--", *works, 12_000])
        with output.open("wb") as file:
            process = subprocess.Popen(list(command), stdout=file, stderr=subprocess.PIPE)
        while not output.stat().st_size:
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.005)
        process.send_signal(signal.SIGCONT)
        errors = process.communicate()[1]
        return mean_gap(*sampling.parse(output.read_bytes(), errors))

    with sampling.neighbour("light", cpu):
        before, after = gap("directly"), gap("padded")
    print(f"\na gap of {before:.0f} ns became {after:.0f} ns")
    assert before > 200_000 and abs(after) < before / 10
