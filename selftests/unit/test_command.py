# SPDX-License-Identifier: MIT
"""Whatever goes wrong around a command, it never exits with 1, which means "leak"."""

import sys

import pytest

from fixedtime import cli, policy
from harness.support import FIXEDTIME, ROOT, run, write_policy


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        (">&-", 0, ""),
        (">/dev/full", 2, "fixedtime: standard output: No space left on device\n"),
    ],
)
def test_output_that_cannot_be_written_gives_no_traceback(tmp_path, redirection, status, message):
    path = write_policy(tmp_path, "[a]\nbudget = 1ms\n")
    script = f'"$0" policy check "$1" {redirection}'
    assert run("sh", "-c", script, FIXEDTIME, path, status=status).stderr == message


def test_a_fault_of_the_command_itself_is_no_verdict(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fixedtime", "policy", "check", "any"])
    monkeypatch.setattr(policy, "load", lambda path: 1 / 0)
    assert cli.main() == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_an_output_encoding_without_greek_loses_no_verdict(tmp_path):
    path = tmp_path / "timings.csv"
    path.write_text("class,ns\n" + "".join(f"a,{1000 + n}\nb,{1007 - n % 9}\n" for n in range(9)))
    main = "import sys; from fixedtime.cli import main; sys.exit(main())"
    env = {"PYTHONIOENCODING": "ascii", "PYTHONPATH": ROOT / "scripts"}
    result = run(sys.executable, "-Bc", main, "analyze", path, env=env, status=3)
    assert r"\xb5s" in result.stdout
