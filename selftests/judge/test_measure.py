# SPDX-License-Identifier: MIT
"""`fixedtime measure` on commands and on servers that the tests start."""

import errno
import json
import os
import pty
import socket
import subprocess
import time

import pytest

from fixedtime import timings
from fixedtime.system import machine
from harness.servers import free_port, nginx_site, running
from harness.support import FIXEDTIME, PROGRAMS
from judge.measuring import measure, python_server

PLANTED = PROGRAMS / "planted"
WRITTEN = {"record": "json", "plot": "png", "save": "csv", "report": "html"}


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    site = nginx_site(tmp_path_factory.mktemp("nginx"))
    with running(site.command, site.port):
        yield site


@pytest.fixture
def one_cpu():
    """Waking a server on an idle virtual CPU takes a time that the host decides."""
    with machine.on_cpus({max(os.sched_getaffinity(0))}):
        yield


@pytest.mark.timing
def test_a_microsecond_leak_shows_on_loopback_and_its_control_does_not(one_cpu):
    port = free_port()
    url = f"--url=http://127.0.0.1:{port}/{{}}"
    with running([PLANTED, "serve", port], port):
        leak = measure(1, 2, url, samples=10_000, status=1)
        control = measure(1, 1, url, "--bound=1us", samples=10_000, status=0)
    print(f"\nplanted 1000 ns: {leak['shift']}\ncontrol: bound {control['bound_ns']:.0f} ns")
    assert leak["shift"]["ns"] == pytest.approx(1000, rel=0.3)


@pytest.mark.timing
def test_a_command_leak_is_found_and_its_control_is_quiet():
    leak = measure(100, 600, "--", PLANTED, "narrow", "{}", samples=200, status=1)
    assert leak["shift"]["ns"] == pytest.approx(500_000, rel=0.3)
    measure(100, 100, "--", PLANTED, "narrow", "{}", samples=1000, status=0)


@pytest.mark.timing
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nginx_tells_known_users_from_unknown(nginx, scheme):
    options = [f"--url=http://127.0.0.1:{nginx.port}/"]
    if scheme == "https":
        options = [f"--url=https://127.0.0.1:{nginx.tls_port}/", "--cacert", nginx.certificate]
    record = measure("bobby", "alice", *options, "--user={}:wrong", samples=100, status=1)
    assert record["shift"]["ns"] > 500_000
    assert record["outcomes"] == {"alice": {"HTTP 401": 100}, "bobby": {"HTTP 401": 100}}
    assert "wrong" not in json.dumps(record)


@pytest.mark.timing
def test_a_leak_after_the_headers_shows_at_the_last_byte():
    def answer(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        time.sleep(int(self.path[1:]) / 1000)
        self.wfile.write(b"body")

    with python_server(answer) as url:
        every = measure(1, 4, f"--url={url}/{{}}", samples=80, status=1)
        first = measure(1, 4, f"--url={url}/{{}}", "--until=first-byte", samples=80, status=None)
    assert every["shift"]["ns"] == pytest.approx(3e6, rel=0.3)
    assert abs(first["shift"]["ns"]) < 1e6


def test_the_record_plot_and_samples_are_written(tmp_path):
    files = [f"--{kind}={tmp_path}/out.{suffix}" for kind, suffix in WRITTEN.items()]
    record = measure(
        0, 7, "--names", 0, 7, *files, "--", "sh", "-c", "exit {}", samples=30, status=3
    )
    assert json.loads((tmp_path / "out.json").read_text()) == record
    assert record["format_version"] == 1
    assert record["outcomes"] == {"0": {"exit status 0": 30}, "7": {"exit status 7": 30}}
    assert "different answers" in record["notes"][0]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "INCONCLUSIVE: no leak shows" in (tmp_path / "out.html").read_text()
    order = list(timings.read(tmp_path / "out.csv").classes)
    assert sum(order) == 30
    assert order not in (sorted(order), [0, 1] * 30, [1, 0] * 30)


def test_a_file_that_cannot_be_written_costs_no_verdict_and_no_other_file(tmp_path, monkeypatch):
    def fill(path, _):
        path.write_text("class")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(timings, "write", fill)
    files = f"--save={tmp_path}/out.csv", f"--record={tmp_path}/out.json"
    assert measure("a", "b", *files, "--", "true", "{}")["verdict"] == "inconclusive"
    assert os.listdir(tmp_path) == ["out.json"]


def test_each_run_reads_its_own_input(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    record = measure("a", "b", f"--stdin={tmp_path}/{{}}", "--", "grep", "a")
    assert record["outcomes"] == {"a": {"exit status 0": 5}, "b": {"exit status 1": 5}}


def test_requests_are_sent_as_described():
    seen = set()

    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        seen.add((self.command, self.path, *self.headers.get_all("Content-Type"), body))
        self.send_error(403)

    with python_server(answer) as url:
        options = ["--method=PUT", "--header=content-type: text/{}", '--data={"k":"{}"}']
        record = measure("a", "b c", f"--url={url}/?q={{}}", *options)
    assert seen == {
        ("PUT", "/?q=a", "text/a", b'{"k":"a"}'),
        ("PUT", "/?q=b%20c", "text/b c", b'{"k":"b c"}'),
    }
    assert "differ in length" in record["notes"][0]


def test_a_body_is_framed_in_one_way_only():
    seen = set()

    def answer(self):
        seen.add((self.headers["Content-Length"], self.rfile.read(11)))
        self.reply(401)

    with python_server(answer) as url:
        options = f"--url={url}/", "--data={}", "--header=Transfer-Encoding: chunked"
        measure("a", "a", *options)
        assert "not both" in measure("a", "a", *options, "--header=Content-Length: 1", status=2)
        assert "malformed" in measure(
            "a", "a", *options[:2], "--header=Content-Length: 9", status=2
        )
    assert seen == {(None, b"1\r\na\r\n0\r\n\r\n")}


def test_handshakes_and_bare_tls_are_timed(nginx):
    url = f"--url=tls://127.0.0.1:{nginx.tls_port}"
    shakes = measure("a", "b", url, "--insecure", "--until=handshake", "--sni={}.test")
    bare = measure("a", "b", url, "--insecure", "--data=GET /{} HTTP/1.0\r\n\r\n")
    assert (shakes["outcomes"]["a"], bare["outcomes"]["a"]) == ({"handshake done": 5}, {"reply": 5})
    assert all(c["median_ns"] > 0 for c in shakes["classes"] + bare["classes"])
    assert "--cacert" in measure("a", "b", url, "--data={}", status=2)


def test_a_silent_or_absent_service_is_an_error():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"--url=http://127.0.0.1:{silent.getsockname()[1]}/{{}}"
        assert "refused" in measure("a", "b", url, status=2)
        silent.listen()
        assert "--timeout" in measure("a", "b", url, "--timeout=50ms", status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing to time"),
        (["--", "true"], "write {} in the command"),
        (["--", "no-such-program", "{}"], "no such executable"),
        (["--timeout=50ms", "--", "sleep", "9{}"], "raise --timeout"),
        (["--", "sh", "-c", "kill -9 $$ # {}"], "killed by a signal"),
        (["--url=/{}"], "incomplete"),
        (["--record=absent/r.json", "--", "true", "{}"], "no folder"),
    ],
)
def test_bad_usage_is_refused_with_the_mend(options, message):
    assert message in measure(1, 2, *options, status=2)


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [FIXEDTIME, "measure", "--classes", "a", "b", "--samples=5", "--", "true", "{}"]
    subprocess.run(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}, timeout=60)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        assert b"Measuring" in screen.read(4096)
