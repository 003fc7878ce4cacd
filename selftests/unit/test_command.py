# SPDX-License-Identifier: MIT
"""Whatever goes wrong around a command, it never exits with 1, which means "leak"."""

import sys

import pytest

from fixedtime import cli, policy
from harness.support import FIXEDTIME, run, write_policy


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
