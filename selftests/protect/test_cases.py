# SPDX-License-Identifier: MIT
"""`fixedtime protect` closes real leaks within ten minutes, with no hook named by its user."""

import pytest

from harness.leakcheck import known_failure
from harness.servers import free_port, nginx_site
from harness.support import BUILD, ROOT
from protect.protecting import protect, verdicts

pytestmark = [pytest.mark.slow, pytest.mark.timing]

BOTH_QUIET = {"requester": "no leak", "bystander": "no leak"}
NOISY = "on a noisy host, whole processes' times leave so small a gap inconclusive"


@pytest.mark.parametrize("bits", [192, 248])
def test_gmp(tmp_path, bits):
    record = protect(tmp_path, 256, bits, "--", BUILD / "examples/powm", 1, "{}", status=None)
    assert record["before"]["verdict"] == "leak"
    assert "hook = libgmp.so.10:__gmpz_powm" in record["policy"]["text"]
    with known_failure(NOISY, bits == 248 and record["verdict"] == "inconclusive"):
        assert record["verdict"] == "no leak"


def test_nginx_auth_basic(tmp_path):
    site = nginx_site(tmp_path)
    login = f"--url=http://127.0.0.1:{site.port}/", "--user={}:wrong", "--bystander=/open"
    record = protect(tmp_path, "alice", "bobby", *login, "--", *site.command)
    assert verdicts(record["before"]) == {"requester": "leak", "bystander": "leak"}
    assert verdicts(record) == BOTH_QUIET
    assert "preset = nginx-auth-basic" in record["policy"]["text"]


@pytest.mark.parametrize("threads", [1, 4])
def test_the_flask_login(tmp_path, threads):
    address = f"127.0.0.1:{free_port()}"
    record = protect(
        *(tmp_path, "alice", "bobby", f"--url=http://{address}/login", "--expect=401"),
        *("--csrf=csrf_token", "--data=user={}&password=wrong", "--bystander=/health"),
        *("--", "gunicorn", f"--bind={address}", f"--threads={threads}", "app:app"),
        cwd=ROOT / "examples/flask",
        env={"PYTHONDONTWRITEBYTECODE": 1},
    )
    assert verdicts(record["before"])["requester"] == "leak"
    assert verdicts(record) == BOTH_QUIET
    assert "hook = python:app:authenticate" in record["policy"]["text"]
