# SPDX-License-Identifier: MIT
"""The manual's configurations, with nothing changed but their ports and paths."""

import contextlib
import os
import re
import shutil

import pytest

from harness.servers import running
from harness.support import ROOT, write_policy
from nginx.front import MODULE, eventually, fetch, free_ports, nginx_command, receive, send

BUDGET = 0.05
SPELLINGS = ["/login", "/login/", "/LOGIN", "/%6cogin", "/./login", "/x/../login", "/login;x"]


def examples(page, language, ports):
    text = (ROOT / "docs" / page).read_text()
    text = re.sub(r"\b(8000|8080|8081|9091)\b", lambda port: str(ports[int(port[0])]), text)
    text = re.sub(r"(listen |bind :)(\d+)(?=;|\n)", r"\g<1>127.0.0.1:\2", text)
    return re.findall(f"```{language}\n(.*?)```", text.replace("bind :", "bind "), re.DOTALL)


@pytest.fixture
def ports(upstream):
    ports = dict(zip((8080, 8081), free_ports(2), strict=True))
    return ports | dict.fromkeys((8000, 9091), upstream.server_address[1])


def nginx(folder, text, port, policy=f"[login]\nbudget = {BUDGET}s\nrise = no\n"):
    """Runs a whole configuration, or the inside of an http block."""
    if "load_module" not in text:
        text = f"load_module {MODULE}; events {{}} http {{ fixedtime_policy policy.ini; {text} }}"
    text = re.sub("load_module .*?;", f"load_module {MODULE};", text)
    text = text.replace("/etc/fixedtime/login.ini", "policy.ini")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{name}_temp_path temp;" for name in temporary)
    text = text.replace("http {", f"http {{ access_log off; {paths}")
    user = "user root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(f"daemon off; pid nginx.pid; {user}\n{text}")
    write_policy(folder, policy)
    return running(nginx_command(folder), port)


def held_status(port, path, method="POST"):
    reply, seconds = fetch(port, path, method)
    assert seconds >= BUDGET, path
    return reply.status


def test_the_first_example_holds_every_spelling_of_the_login(tmp_path, upstream, ports):
    with nginx(tmp_path, examples("nginx.md", "nginx", ports)[0], ports[8080]):
        assert {held_status(ports[8080], path) for path in [*SPELLINGS, "//login"]} == {200}
        assert fetch(ports[8080], "/login/../x", "POST")[0].status == 200
        assert upstream.last_path == "/x"


def test_the_rate_limit_holds_a_password_that_the_server_refuses(tmp_path, ports):
    text = examples("nginx.md", "nginx", ports)[1]
    text = text.replace("server {", "server { auth_basic test; auth_basic_user_file users;")
    with nginx(tmp_path, text, ports[8080]):
        assert held_status(ports[8080], "/login") == 401
        clients = [send(ports[8080], "/login", method="POST") for _ in range(20)]
        assert {receive(client).status for client in clients} == {401, 429}


def test_single_sign_on_holds_a_refusal(tmp_path, ports):
    """The test's upstream takes its orders from the query, which auth_request leaves out."""
    text = examples("nginx.md", "nginx", ports)[2]
    before, address, after = text.rpartition(str(ports[9091]))
    with nginx(tmp_path, f"{before}{address}$request_uri{after}", ports[8080]):
        assert held_status(ports[8080], "/page?status=401", "GET") == 401
        assert len(fetch(ports[8080], "/page?size=2000000")[0].body) == 2_000_000


def test_second_routes_and_the_reset_are_held_for_their_own_budgets(tmp_path, ports):
    [text], [policy] = (examples("logins.md", language, ports) for language in ("nginx", "ini"))
    with nginx(tmp_path, text, ports[8080], policy):
        for path in "/login", "/api/token", "/AJAX.php":
            assert held_status(ports[8080], path) == 200
        assert fetch(ports[8080], "/reset", "POST")[1] >= 0.2


def caddy(path):
    text = path.read_text().replace("{\n", "{\n\tbind 127.0.0.1\n", 1)
    path.write_text("{\n\tadmin off\n}\n" + text)
    homes = [f"XDG_{kind}_HOME={path.parent}" for kind in ("CONFIG", "DATA")]
    return ["env", *homes, "caddy", "run", "--adapter", "caddyfile", "--config", path]


def haproxy(path):
    return ["haproxy", "-db", "-f", path]


@pytest.mark.slow
@pytest.mark.parametrize("front", [caddy, haproxy])
def test_another_front_routes_the_login_with_its_clients_address(tmp_path, upstream, ports, front):
    name, port = front.__name__, ports[8080]
    if not shutil.which(name):
        pytest.skip(f"install {name}")
    (tmp_path / name).write_text(examples("nginx.md", name, ports)[0])
    with contextlib.ExitStack() as stack:
        small = examples("nginx.md", "nginx", ports)[3]
        stack.enter_context(nginx(tmp_path, small, ports[8081]))
        stack.enter_context(running(front(tmp_path / name), port))
        assert {held_status(port, path) for path in [*SPELLINGS, "/login/../x"]} == {200}
        assert "nginx" not in fetch(port, "/page", "POST")[0].headers.get("Server", "")

        gate, path = upstream.gate(name), f"/login?gate={name}&tag={name}"
        flood = [
            send(port, path, "127.0.0.2", method="POST", headers=[f"X-Forwarded-For: 127.0.1.{i}"])
            for i in range(90)
        ]
        eventually(lambda: len(upstream.arrivals[name]) >= 80)
        assert fetch(port, "/login", "POST", source="127.0.0.3")[0].status == 200
        assert len(upstream.arrivals[name]) == 80
        gate.set()
        assert {receive(client).status for client in flood} == {200}
