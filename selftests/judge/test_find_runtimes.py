# SPDX-License-Identifier: MIT
"""`fixedtime find` on Python, on plug-ins and forked workers, and on what it cannot trace."""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from harness.servers import free_port, nginx_root
from harness.support import BUILD, fixedtime, run, write_policy

PYTHON_SERVER = """
    import socket, sys, threading, time

    class Users:
        def check(self, user):
            if user == b"a":
                hash_password()

    def hash_password():
        time.sleep(0.004)

    def look_up(user):
        if user == b"a":
            hash_password()
            raise KeyError(user)

    def catching(user):
        try:
            look_up(user)
        except KeyError:
            pass

    def errors(user=None):
        if user:
            Users().check(user)

    def is_valid(user):
        errors(user)

    def render():
        errors()

    def form(user):
        is_valid(user)
        render()

    def serve(client):
        with client:
            if user := client.recv(9):
                try:
                    {call}(user)
                except KeyError:
                    time.sleep(0.001)
                client.send(b"no")

    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    while True:
        threading.Thread(target=serve, args=[listener.accept()[0]]).start()
"""

ASYNC_SERVER = """
    import asyncio, sys, threading

    def make():
        def verify(user):
            threading.Event().wait(0.004 * (user == b"a"))
        return verify

    async def serve(reader, writer):
        if user := await reader.read(9):
            await asyncio.to_thread(make(), user)
            writer.write(b"no")
        writer.close()

    async def main():
        await (await asyncio.start_server(serve, "127.0.0.1", sys.argv[1])).serve_forever()

    asyncio.run(main())
"""


def find(*options, status=0, **others):
    return fixedtime(
        "find", "--classes", "a", "b", "--samples=60", *options, status=status, **others
    )


def hooks(output):
    return re.findall(r"^hook = (.*)", output, re.M)


def assert_accepted(folder, output, *command):
    policy = write_policy(folder, output[output.index("# Put this") :] + "budget = 5ms\n")
    fixedtime("run", "--check", "--policy", policy, "--", *command)


@pytest.mark.timing
@pytest.mark.parametrize(
    ("call", "hook", "warning"),
    [
        ("Users().check", "Users.check", 'hash_password .* only "a" calls it'),
        ("form", "Users.check", 'hash_password .* only "a" calls it'),
        ("catching", "catching", 'look_up raises an exception for "a"'),
        ("look_up", "look_up", "lies in the caller python:__main__:serve.* raises an exception"),
    ],
)
def test_a_python_server_gets_a_python_hook(tmp_path, call, hook, warning):
    script, port = tmp_path / "server.py", free_port()
    script.write_text(textwrap.dedent(PYTHON_SERVER.format(call=call)))
    command = [sys.executable, "-I", script, port]
    output = find(f"--url=tcp://127.0.0.1:{port}", "--data={}", "--", *command).stdout
    assert hooks(output) == [f"python:__main__:{hook}"]
    assert re.search(warning, output)
    assert re.search("python:__main__:serve .* sends the reply", output)
    assert_accepted(tmp_path, output, sys.executable, *command[2:])


@pytest.mark.timing
def test_an_event_loop_that_waits_for_the_work_is_not_taken_for_it(tmp_path):
    script, port = tmp_path / "server.py", free_port()
    script.write_text(textwrap.dedent(ASYNC_SERVER))
    url = f"--url=tcp://127.0.0.1:{port}"
    output = find(url, "--data={}", "--", sys.executable, script, port).stdout
    assert hooks(output) == ["python:__main__:make.verify"]
    assert re.search("EpollSelector.select .* waits for the request", output)
    assert_accepted(tmp_path, output, sys.executable, script, port)


@pytest.mark.timing
def test_a_plug_in_is_named_by_its_path(tmp_path):
    (tmp_path / "plug ins").mkdir()
    (tmp_path / "v.c").write_text("#include <unistd.h>\nvoid verify(int n) { usleep(n); }\n")
    (tmp_path / "host.c").write_text(
        "#include <dlfcn.h>\nint main(int c, char **v) {\n"
        'void (*f)(int) = dlsym(dlopen("./plug ins/mod.so", RTLD_NOW), "verify");\n'
        "f(*v[1] == 'a' ? 3000 : 1); }\n"
    )
    run("cc", "-shared", "-fPIC", "-s", "v.c", "-o", "plug ins/mod.so", cwd=tmp_path)
    run("cc", "host.c", "-o", "host", cwd=tmp_path)
    output = find("--", "./host", "{}", cwd=tmp_path).stdout
    assert hooks(output) == [f"{tmp_path}/plug ins/mod.so:verify"]
    policy = write_policy(tmp_path, output[output.index("# Put this") :])
    fixedtime("profile", "--policy", policy, "--", "./host", "a", cwd=tmp_path)


@pytest.mark.timing
def test_php_fpms_workers_are_followed_behind_nginx(tmp_path):
    port, upstream = free_port(), free_port()
    fpm = max(Path("/usr/sbin").glob("php-fpm*"))
    (tmp_path / "login.php").write_text("<?php if ($_GET['u'] == 'a') crypt('x', '$5$salt');")
    (tmp_path / "fpm.conf").write_text(
        f"[global]\nerror_log = {tmp_path}/fpm.log\n[www]\nlisten = 127.0.0.1:{upstream}\n"
        "pm = static\npm.max_children = 2\n"
    )
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path temp;" for name in temporary)}
            server {{ listen 127.0.0.1:{port}; location / {{
                fastcgi_pass 127.0.0.1:{upstream};
                fastcgi_param SCRIPT_FILENAME {tmp_path}/login.php;
                fastcgi_param QUERY_STRING $query_string;
                fastcgi_param REQUEST_METHOD GET;
        }} }} }}""")
    # nginx listens first, and answers 502 until the workers are up.
    (tmp_path / "start").write_text(
        f"(sleep 0.5; exec {fpm} -nRF -y {tmp_path}/fpm.conf) &\n"
        f"exec {nginx_root()}/usr/sbin/nginx -p {tmp_path} -c nginx.conf -e error.log\n"
    )
    command = "sh", tmp_path / "start"
    url = f"--url=http://127.0.0.1:{port}/?u={{}}"
    record = json.loads(find("--json", "--expect=200", url, "--", *command).stdout)
    rows = {row["function"]: row for row in record["functions"]}
    assert rows[f"{fpm.name}:php_crypt"]["only_class"] == "a"
    (suggestion,) = record["suggestions"]
    assert suggestion["hook"].startswith(f"{fpm}:")
    assert_accepted(tmp_path, f"# Put this\n[php]\nhook = {suggestion['hook']}\n", *command)


@pytest.mark.parametrize("shell", [False, True])
def test_go_is_refused_with_what_its_owner_can_do(shell):
    command = [BUILD / "examples/raw-ioctl", "-{}"]
    command = ["sh", "-c", f"{command[0]} -{{}}; true"] if shell else command
    message = find("--", *command, status=2).stderr
    assert "is a Go program" in message
    assert "fixedtime measure" in message
    assert "ngx_http_fixedtime_module" in message


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_node_runs_unharmed_and_is_refused(tmp_path):
    script = "let a = []; for (let i = 0; i < 1e5; i++) a.push([i]); fs.writeFileSync('ran', '')"
    assert "is Node.js" in find("--", "node", "-e", script, "{}", status=2, cwd=tmp_path).stderr
    assert (tmp_path / "ran").exists()
