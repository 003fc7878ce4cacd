# SPDX-License-Identifier: MIT
"""`fixedtime find` names the function to protect, and warns of those that padding would fail."""

import json
import re
import socket

import pytest

from harness.servers import free_port, is_listening, nginx_site
from harness.support import BUILD, PROGRAMS, fixedtime, run, write_policy

PLANTED = PROGRAMS / "planted"


def find(first, second, *options, samples=100, status=0):
    return fixedtime(
        "find", "--classes", first, second, "--samples", samples, *options, status=status
    )


def findings(*arguments, **options):
    record = json.loads(find(*arguments[:2], "--json", *arguments[2:], **options).stdout)
    hooks = [suggestion["hook"] for suggestion in record["suggestions"]]
    return hooks, {row["function"]: row for row in record["functions"]}, record


def assert_policy_runs(folder, output, *command):
    """The printed policy must work as it stands."""
    policy = write_policy(folder, output[output.index("# Put this") :])
    policy.write_text(policy.read_text() + "budget = 5ms\n")
    fixedtime("run", "--policy", policy, "--", *command)


@pytest.mark.timing
def test_gmp_is_traced_to_its_entry_point(tmp_path):
    program = BUILD / "examples/powm"
    output = find(256, 248, "--", program, 1, "{}", samples=450).stdout
    print(output)
    assert re.findall(r"^hook = (.*)", output, re.M) == ["libgmp.so.10:__gmpz_powm"]
    assert_policy_runs(tmp_path, output, program, 1)


@pytest.mark.timing
@pytest.mark.parametrize("daemon", [False, True])
def test_nginx_is_traced_to_its_stripped_handler(tmp_path, daemon):
    site = nginx_site(tmp_path, daemon)
    request = f"--url=http://127.0.0.1:{site.port}/", "--user={}:wrong"
    hooks, rows, record = findings("alice", "bobby", *request, "--", *site.command)
    assert rows["libcrypt.so.1:crypt_r"]["only_class"] == "alice"
    assert rows["nginx:ngx_http_core_access_phase"]["sends_reply"]
    assert not rows["nginx:ngx_http_core_access_phase"]["calls_differ"]
    assert not rows["nginx:ngx_http_core_access_phase"]["reads_request"]
    assert any(row["reads_request"] for row in rows.values())
    assert [suggestion["preset"] for suggestion in record["suggestions"]] == ["nginx-auth-basic"]
    assert re.fullmatch(r"[0-9a-f]{40}\+0x[0-9a-f]+", hooks[0])
    assert not is_listening(site.port)


@pytest.mark.timing
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("narrow", {"planted:check_secret"}),
        ("optional", {"planted:optional"}),
        ("twice", {"planted:check_secret", "planted:check_other_secret"}),
    ],
)
def test_the_narrowest_function_that_both_classes_call_is_chosen(shape, expected):
    hooks, rows, _ = findings(0, 300, "--", PLANTED, shape, "{}")
    assert set(hooks) == expected
    assert rows["planted:check_secret"]["shift_ns"] == pytest.approx(300_000, rel=0.1)


@pytest.mark.timing
def test_a_function_that_replies_is_warned_of_and_never_suggested():
    output = find(0, 300, "--", PLANTED, "talkative", "{}", status=3).stdout
    assert re.search(r"planted:talkative .* sends the reply itself", output)
    assert "lies in no function that can be padded" in output
    assert "hook =" not in output


@pytest.mark.timing
def test_a_stripped_function_behind_a_shell_gets_a_hook_that_works(tmp_path):
    program = tmp_path / "stripped"
    run("strip", PLANTED, "-o", program)
    output = find(0, 300, "--", "sh", "-c", f"{program} narrow {{}}; echo").stdout
    offset = re.search(r"0*(\w+) T check_secret", run("nm", PLANTED).stdout)[1]
    assert re.search(rf"^hook = [0-9a-f]+\+0x{offset}$", output, re.M)
    assert_policy_runs(tmp_path, output, program, "narrow", 1)


def test_a_program_is_traced_behind_a_cleared_environment():
    _, rows, _ = findings(0, 20_000, "--", "env", "-i", PLANTED, "narrow", "{}")
    assert "planted:check_secret" in rows


def test_equal_classes_give_no_suggestion():
    hooks, rows, record = findings(50, 50, "--", PLANTED, "narrow", "{}", status=3)
    assert (hooks, rows) == ([], {})
    assert record["traced"] >= 4


def test_a_static_program_is_refused():
    assert "static" in find("a", "b", "--", "/sbin/ldconfig", "-V", "{}", status=2).stderr


def test_a_server_that_find_did_not_start_is_left_alone():
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"--url=http://127.0.0.1:{other.getsockname()[1]}/{{}}"
        assert "in use" in find("a", "b", url, "--", "true", status=2).stderr


def test_a_server_that_fails_has_its_words_passed_on():
    url = f"--url=http://127.0.0.1:{free_port()}/{{}}"
    result = find("a", "b", url, "--", "sh", "-c", "echo bad config; exit 4", status=2)
    assert "status 4" in result.stderr
    assert "bad config" in result.stderr
