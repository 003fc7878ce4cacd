# SPDX-License-Identifier: MIT
"""The configuration that `protect --front` writes runs as it is, and holds what it should."""

import argparse
import http.client
import time

import pytest

from fixedtime.commands import protect
from fixedtime.measure import options
from fixedtime.measure.source import Source
from fixedtime.protect import front
from harness.servers import running
from harness.support import write_policy
from judge.measuring import python_server
from protect.protecting import path_with_nginx


def test_nginx_holds_each_spelling_of_the_path_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with_nginx())
    folder = tmp_path / 'a "b"; $c \\t'
    folder.mkdir()
    policy = write_policy(folder, f"[{front.SECTION}]\nbudget = 300ms\n")
    with python_server(lambda self: self.reply(401, self.headers["Host"])) as url:
        protect.configure(parser := argparse.ArgumentParser())
        args = parser.parse_args(["--classes", "a", "b", f'--url={url}/log%20in(";/{{}}?x=1'])
        options.check_options(args)
        source = Source(args, None)
        request = source.requests[0]
        nginx = front.Front.before(request, front.upstream(request), source.folder)
        (folder / "nginx.conf").write_text(nginx.configuration(policy, folder))

        def seconds(path):
            start, client = time.monotonic(), http.client.HTTPConnection(*nginx.address)
            client.request("GET", path, headers={"Host": "shop:8"})
            assert client.getresponse().read() == b"shop:8"
            client.close()
            return time.monotonic() - start

        with running(nginx.command(folder / "nginx.conf"), nginx.port):
            assert min(map(seconds, ['/log%20in(";/a', '//LOG%20IN(";'])) > 0.3
            assert min(seconds("/log") for _ in range(5)) < 0.3


def test_a_missing_nginx_is_named(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: None)
    with pytest.raises(front.UserError, match="nginx is not installed"):
        front.installed()
