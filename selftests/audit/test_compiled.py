# SPDX-License-Identifier: MIT
"""The audit gives the right verdict on what GCC and Clang make of cases.c."""

import json
import re
from pathlib import Path

import pytest

from compiler.toolchain import LEVELS, audit, memcheck
from fixedtime.audit.verify import INCONCLUSIVE, LEAK, PASS
from harness.support import fixedtime, run

SOURCE = Path(__file__).with_name("cases.c")
NAMES = re.findall(r"CASE\((\w+_\w+)\)", SOURCE.read_text())
VERDICTS = {"pass": PASS, "leak": LEAK, "doubt": INCONCLUSIVE}
EXPECTED = {name: VERDICTS[name.partition("_")[0]] for name in NAMES}
# How to compile, and each way to link the result.
FORMS = {
    "-fPIC -fstack-protector-strong": [["-shared"], ["-pie", "-nostartfiles", "-Wl,-e0"]],
    "-fno-pic": [["-no-pie", "-nostartfiles", "-Wl,-e0"]],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_case_gets_its_verdict_in_every_kind_of_file(tmp_path, compiler, level, form):
    files = [tmp_path / "cases.o"]
    run(compiler, level, *form.split(), "-c", SOURCE, "-o", files[0])
    for flags in FORMS[form]:
        files.append(tmp_path / f"cases{flags[0]}")
        run(compiler, *flags, files[0], "-o", files[-1])
    for file in files:
        reports = audit(file, NAMES, "*arg1", "arg2")
        wrong = {
            name: report for name, report in reports.items() if report.verdict != EXPECTED[name]
        }
        assert not wrong, file.name + "".join(
            f"\n{name}: {got.verdict} {[(f.reason, f.instruction.text) for f in got.findings]}"
            for name, got in wrong.items()
        )


@pytest.mark.parametrize("build", ["gcc -O0", "clang -O2"])
def test_memcheck_sees_the_same_branches_and_addresses(tmp_path, build):
    run(*build.split(), "-fPIC", "-shared", SOURCE, "-o", tmp_path / "cases.so")
    # Memcheck knows nothing of latency.
    names = [name for name in NAMES if EXPECTED[name] != INCONCLUSIVE and "latency" not in name]
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        names = [name for name in names if "avx" not in name]
    assert memcheck(tmp_path / "cases.so", names) == {n for n in names if EXPECTED[n] == LEAK}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "cases.o"
    run("gcc", "-O2", "-c", SOURCE, "-o", path)
    return path


def test_the_command_names_the_verdict_the_instruction_and_the_assumptions(cases):
    secrets = ["--secret", "*arg1", "arg2"]
    passed = fixedtime("audit", cases, "pass_compare", *secrets).stdout
    assert "verified constant trace" in passed and "alias" in passed
    leaked = fixedtime("audit", cases, "leak_latency_of_division", *secrets, status=1).stdout
    assert re.search(r"leak_latency_of_division\+0x\w+: div ", leaked)
    fixedtime("audit", cases, "doubt_indirect_call", *secrets, status=3)
    fixedtime("audit", cases, "pass_compare", *secrets, "--steps", "5", status=3)
    result = fixedtime("audit", cases, "leak_in_callee", *secrets, "--json", status=1)
    [finding] = json.loads(result.stdout)["findings"]
    assert finding["at"].startswith("look_up") and finding["called_from"][0].startswith("leak_in")


def test_only_what_is_named_is_secret(cases):
    for secret, verdict in [("arg2", PASS), ("*arg1[4:16]", PASS), ("*arg1[3:4]", LEAK)]:
        assert audit(cases, ["leak_index"], secret)["leak_index"].verdict == verdict
    assert audit(cases, ["leak_index"], "arg1")["leak_index"].verdict == LEAK
    assert audit(cases, ["look_up_last"], "arg7")["look_up_last"].verdict == PASS
    assert audit(cases, ["look_up_last"], "arg8")["look_up_last"].verdict == LEAK


def test_bad_input_is_named(cases, tmp_path):
    (tmp_path / "cut.o").write_bytes(cases.read_bytes()[:900])
    for path, function, secret, message in [
        (cases, "pass_compar", "arg1", "did you mean pass_compare"),
        (cases, "getpid", "arg1", "does not define"),
        (cases, "pass_compare", "arg0", "names no argument"),
        (cases, "pass_compare", "*arg1[4:4]", "holds no bytes"),
        (SOURCE, "f", "arg1", "not a sound ELF file"),
        (tmp_path / "cut.o", "f", "arg1", "not a sound ELF file"),
        (tmp_path / "absent", "f", "arg1", "No such file"),
    ]:
        assert message in fixedtime("audit", path, function, "--secret", secret, status=2).stderr
