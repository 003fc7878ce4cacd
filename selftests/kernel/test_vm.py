# SPDX-License-Identifier: MIT
"""scripts/vm passes on what the command did, and no kernel warning gets past it."""

import pytest

from harness.support import ROOT, run

VM = ROOT / "scripts/vm"


def guest(*words, **options):
    return run(VM, *words, timeout=900, **options)


@pytest.mark.guest
def test_arguments_streams_and_status_are_the_commands_own():
    awkward = 'it\'s "$HOME" \\ *\n'
    script = 'printf %s "$1"; pwd >/dev/stderr; ls /dev/fixedtime 2>/dev/null; sleep 999 & exit 7'
    result = guest("--no-module", "--", "sh", "-c", script, "sh", awkward, status=7)
    assert result.stdout == awkward
    assert result.stderr.splitlines()[-1] == str(ROOT)


@pytest.mark.guest
def test_a_kernel_warning_fails_a_command_that_succeeded():
    script = 'insmod "$FIXEDTIME_MODULE" cleanse_share=0 || echo refused'
    result = guest("--kernel", "6.1", "--no-module", "--", "sh", "-c", script, status=125)
    assert result.stdout == "refused\n"
    assert "cleanse_share=0 is out of range; give 1 to 100" in result.stderr.splitlines()[-1]


@pytest.mark.guest
def test_a_guest_that_hangs_is_ended():
    assert "raise --timeout" in guest("--timeout", 1, "--", "sleep", 999, status=124).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "no command"),
        (["--kernel", "5.4", "--", "true"], "choose one of: 6.1 6.12"),
        (["--cpus", "many", "--", "true"], "not a positive whole number"),
        (["--icount", "--cpus=2", "--", "true"], "drop --cpus"),
        (["--memory"], "needs a value"),
        (["--fast", "--", "true"], "unknown argument"),
    ],
)
def test_bad_usage_is_explained(words, complaint):
    assert complaint in guest(*words, status=2).stderr
