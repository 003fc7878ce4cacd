# SPDX-License-Identifier: MIT
"""The shipped alert rules, as promtool evaluates them on the metrics of real services."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from bindings.programs import JAVA
from fixedtime.system import metrics, processes
from harness.released import CACHE
from harness.servers import free_port
from harness.support import FIXEDTIME, ROOT, run, write_policy

RULES = ROOT / "monitoring/alerts.yml"
APP = """
import time
def reset(seconds):
    time.sleep(seconds)
def application(environment, start):
    reset(float(environment["QUERY_STRING"]))
    start("200 OK", [])
    return []
"""
JAVA_APP = """
public class App {
    static void reset(long ms) throws Exception { Thread.sleep(ms); }
    public static void main(String[] none) throws Exception {
        for (int i = 0; i < 4; i++) reset(1);
        System.out.println("served");
        System.in.read();
    }
}
"""


@pytest.fixture(scope="module")
def promtool():
    """Debian's is unpacked, since installing its package would start a server."""
    kept = CACHE / "promtool"
    if not shutil.which("promtool") and not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder, suppress(FileNotFoundError):
            unpack = "apt-get download prometheus && dpkg-deb -x prometheus_*.deb ."
            run("sh", "-c", unpack, cwd=folder, status=None)
            Path(folder, "usr/bin/promtool").replace(kept)
    return (
        shutil.which("promtool") or shutil.which(kept) or pytest.skip("promtool is not installed")
    )


def assert_alerts(promtool, folder, series, expected):
    """`series` has each metric's values, a minute apart. The alerts are those at minute 20."""
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    samples = [{"labels": f'{{alertname="Fixedtime{name}"}}', "value": 1} for name in expected]
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": "20m", "exp_samples": samples}],
    }
    (folder / "case.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    run(promtool, "test", "rules", folder / "case.json")


def steady(policy):
    """What the service's processes show now, as if it had not changed for twenty minutes."""
    ours = [process for process in processes.read_all() if process.policy == str(policy)]
    assert any(interval.calls for process in ours for interval in process.intervals)
    rows = (line.rsplit(" ", 1) for line in metrics.text(None, ours).splitlines())
    return {name: f"{value}+0x20" for name, value in rows if not name.startswith("#")}


@contextmanager
def serving(policy, *command):
    command = [FIXEDTIME, "run", "--policy", policy, "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=policy.parent, **pipes) as server:
        try:
            yield server
        finally:
            server.terminate()


def ask(port, seconds):
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with suppress(urllib.error.URLError):
            return client.open(f"http://127.0.0.1:{port}/?{seconds}", timeout=60).close()
        time.sleep(0.1)
    pytest.fail("the server did not answer")


def test_the_rules_are_valid(promtool):
    run(promtool, "check", "rules", RULES)


def test_gunicorn_raises_no_alert_until_its_budget_has_risen(promtool, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    policy = write_policy(tmp_path, "[a]\nhook = python:app:reset\nbudget = 250ms\nwait = sleep\n")
    port = free_port()
    with serving(policy, sys.executable, "-m", "gunicorn", f"--bind=127.0.0.1:{port}", "app"):
        ask(port, 0.001)
        healthy = steady(policy)
        for _ in range(2):
            ask(port, 0.3)
        risen = steady(policy)
    assert_alerts(promtool, tmp_path, healthy, [])
    assert_alerts(promtool, tmp_path, risen, ["BudgetRisen"])


def test_a_healthy_jvm_that_blocks_raises_no_alert(promtool, tmp_path):
    (tmp_path / "App.java").write_text(JAVA_APP)
    run("javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", tmp_path / "App.java")
    policy = write_policy(tmp_path, "[a]\nhook = java:App#reset\nbudget = 250ms\n")
    with serving(policy, *JAVA, "-XX:TieredStopAtLevel=1", "-cp", tmp_path, "App") as server:
        assert server.stdout.readline() == b"served\n"
        assert_alerts(promtool, tmp_path, steady(policy), [])


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ({"raises_total": "0+0x15 1+0x5"}, ["BudgetRisen"]),
        ({"raises_total": "0 1+0x20"}, []),
        ({"overruns_total": "0+10x20", "calls_total": "0+100x20"}, ["CallsOverrun"]),
        ({"overruns_total": "0+10x20", "calls_total": "0+1000x20"}, []),
        ({"unheld_total": "0+1x20"}, ["RepliesUnheld"]),
        ({"refusals_total": "0+1x20"}, ["CallsRefused"]),
        ({"hooks_pending": "1+0x20"}, ["HookPending"]),
        ({"warnings": "1+0x20"}, ["NeedsAttention"]),
    ],
)
def test_each_rule_fires_on_its_own_fault(promtool, tmp_path, series, expected):
    known = metrics.text(None, [])
    assert all(f"TYPE fixedtime_{name} " in known for name in series)
    named = {f'fixedtime_{name}{{pid="1"}}': values for name, values in series.items()}
    assert_alerts(promtool, tmp_path, named, expected)
