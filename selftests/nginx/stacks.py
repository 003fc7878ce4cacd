# SPDX-License-Identifier: MIT
"""One login in each of four stacks, behind nginx, with a hash that takes about 10 ms."""

import contextlib
import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from fixedtime import timings
from harness.servers import free_port, running
from harness.support import fixedtime, run
from nginx.front import Front

SOURCES = Path(__file__).parent / "logins"
NODE_MODULES = Path("/usr/share/nodejs")
USERS = ("alice", "bobby")
HASH_S = 0.010
# On a shared host the same hash can take twice as long.
POLICY = "[login]\nbudget = 25ms\n" + "".join(
    f"[{name}]\nbudget = 25ms\nrise = no\n" for name in ("single", "crowded")
)


def form(user):
    return f"user={user}&password=wrong".encode()


def proxy(port):
    return f"proxy_pass http://127.0.0.1:{port};"


def fastapi(folder, port):
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        pytest.skip("install python3-fastapi and python3-uvicorn")
    options = ["--app-dir", SOURCES, "--port", port, "--log-level", "warning"]
    return [sys.executable, "-B", "-m", "uvicorn", *options, "app:app"], proxy(port)


def php(folder, port):
    (folder / "fpm.conf").write_text(
        f"[global]\nerror_log = {folder}/fpm.log\n"
        f"[login]\nlisten = 127.0.0.1:{port}\npm = static\npm.max_children = 2\n"
    )
    fpm = max(Path("/usr/sbin").glob("php-fpm*"))
    passed = ("query_string", "request_method", "content_type", "content_length")
    directives = "".join(f"fastcgi_param {name.upper()} ${name};" for name in passed)
    directives += f"fastcgi_param SCRIPT_FILENAME {SOURCES}/login.php;"
    command = [fpm, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", folder / "fpm.conf"]
    return command, f"{directives} fastcgi_pass 127.0.0.1:{port};"


def express(folder, port):
    if not (shutil.which("node") and (NODE_MODULES / "express").exists()):
        pytest.skip("install nodejs and node-express")
    return ["env", f"NODE_PATH={NODE_MODULES}", "node", SOURCES / "app.js", port], proxy(port)


def go(folder, port):
    run("go", "build", "-o", folder / "login", SOURCES / "main.go", timeout=600)
    return [folder / "login", port], proxy(port)


def measure(front, port, path, each, *options):
    saved = front.folder / "samples.csv"
    words = ["--url", f"http://127.0.0.1:{port}{path}", "--data", form("{}").decode(), *options]
    words += ["--classes", *USERS, "--samples", each, "--save", saved]
    result = fixedtime("measure", *words, status=None)
    assert result.returncode != 2, result.stderr
    part = timings.read(saved)
    return np.array([USERS.index(name) for name in part.names])[part.classes], part.ns


def gap_ns(classes, ns):
    return np.median(ns[classes == 0]) - np.median(ns[classes == 1])


@contextlib.contextmanager
def behind_nginx(stack, folder):
    """Yields a Front that has not started, and the path whose hash takes HASH_S on this CPU."""
    command, directives = stack(folder, port := free_port())
    locations = f"""
        location /login {{ fixedtime login admit=1; {directives} }}
        location /single {{ fixedtime single admit=1; rewrite ^ /login break; {directives} }}
        location /crowded {{ fixedtime crowded admit=3; rewrite ^ /login break; {directives} }}
        location /ping {{ {directives} }}
        location /open {{ return 200; }}"""
    with running(command, port):
        front, rounds = Front(folder, POLICY, locations), 5000
        with front.serving():
            for _ in range(2):
                sample = measure(front, front.bare_port, f"/login?rounds={rounds}", 20)
                rounds = round(rounds * HASH_S * 1e9 / gap_ns(*sample))
        yield front, f"/login?rounds={rounds}"
