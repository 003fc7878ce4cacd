# SPDX-License-Identifier: MIT
"""Cold calls and pauses do not inflate a default budget, which still closes the leak."""

import json
import re

import pytest

from bindings.programs import JAVA
from fixedtime import policy
from fixedtime.units import parse_time
from harness.servers import free_port
from harness.support import ROOT, fixedtime, run, write_policy

pytestmark = [pytest.mark.slow, pytest.mark.timing]


def check(folder, hook, *words, **options):
    path = write_policy(folder, f"[login]\nhook = {hook}\n")
    measure = "measure", "--classes", "alice", "bobby", "--samples=300", "--bound=300us", "--json"
    protected = "--expect=401", "--policy", path, "--profile"
    result = fixedtime(*measure, *protected, *words, status=None, timeout=600, **options)
    print(result.stderr)
    record = json.loads(result.stdout)
    print({key: value for key, value in record.items() if key in ("counters", "bound_ns")})
    mean_ns = parse_time(re.search("its mean of (.*) now", result.stderr)[1])
    assert parse_time(policy.load(path)["login"].get("budget")) < 5 * mean_ns
    assert (record["before"]["verdict"], record["verdict"]) == ("leak", "no leak")


def test_a_java_method(tmp_path):
    run("javac", "--release", "11", "-d", tmp_path, ROOT / "selftests/apps/Login.java")
    port = free_port()
    server = *JAVA, "-cp", tmp_path, "Login", port
    check(tmp_path, "java:Login#check", f"--url=http://127.0.0.1:{port}/{{}}", "--", *server)


def test_the_threaded_flask_login(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    check(
        *(tmp_path, "python:app:authenticate", f"--url=http://{address}/login"),
        *("--csrf=csrf_token", "--data=user={}&password=wrong"),
        *("--", "gunicorn", f"--bind={address}", "--threads=4", "app:app"),
        cwd=ROOT / "examples/flask",
        env={"PYTHONDONTWRITEBYTECODE": 1},
    )
