# SPDX-License-Identifier: MIT
"""`fixedtime protect` closes real logins within ten minutes, with no hook named by its user.

`scripts/deps --logins` installs their servers.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.released import CACHE
from harness.servers import ALICE, curl, free_port, running
from harness.support import FIXEDTIME, ROOT, run
from protect.protecting import path_with_nginx, protect

pytestmark = [pytest.mark.slow, pytest.mark.timing]

LOGINS = Path(__file__).with_name("logins")
DJANGO = CACHE / "django/bin"
TOMCAT, NODE_MODULES = Path("/usr/share/tomcat10"), Path("/usr/share/nodejs")
APACHE, DOVECOT = Path("/usr/sbin/apache2"), Path("/usr/sbin/dovecot")
FORM = "--data=user={}&password=wrong"


def need(path):
    if not os.path.exists(path):
        pytest.skip(f"{path} is missing; run scripts/deps --logins")


def close(*words, hook, **options):
    """The record of a run that saw a leak, and left a policy of which the library says nothing."""
    record = protect(*words, **options)
    assert record["before"]["verdict"] == "leak"
    assert hook in record["policy"]["text"]
    assert not [note for note in record["notes"] if re.match(r"\[|these very inputs", note)]
    return record


def django(folder, path, data, allauth=False):
    """The words and the options for `protect`."""
    need(DJANGO / "gunicorn")
    env = {"PYTHONPATH": LOGINS, "PYTHONDONTWRITEBYTECODE": 1} | ({"ALLAUTH": 1} if allauth else {})
    run(DJANGO / "python", LOGINS / "django_site.py", cwd=folder, env=env)
    address = f"127.0.0.1:{free_port()}"
    request = f"--url=http://{address}{path}", "--csrf=csrfmiddlewaretoken", f"--data={data}"
    server = DJANGO / "gunicorn", f"--bind={address}", "django_site"
    return (*request, "--", *server), {"cwd": folder, "env": env}


def test_allauth_with_its_lockout_on(tmp_path):
    lists = tmp_path / "user", tmp_path / "none"
    for path in lists:
        path.write_text("".join(f"{path.name}{number:04}\n" for number in range(2000)))
    words, options = django(tmp_path, "/login/", "login={}@example.test&password=wrong", True)
    close(tmp_path, *lists, *words, hook="hook = python:allauth.", **options)


def test_djangos_reset_form(tmp_path):
    words, options = django(tmp_path, "/password_reset/", "email={}@example.test")
    close(tmp_path, "user0000", "none0000", *words, hook="hook = python:django.", **options)


def test_djangos_own_login_gets_a_verdict_and_a_progress_bar(tmp_path):
    words, options = django(tmp_path, "/login/", "username={}&password=wrong")
    options["env"] |= {"FORCE_COLOR": 1, "TERM": "xterm"}  # rich then draws as on a terminal
    assert protect(tmp_path, "user0000", "none0000", *words, **options)["verdict"] == "no leak"
    assert re.search(r"0:0\d:\d\d\S* left", (tmp_path / "progress").read_text())


def test_spring_boot(tmp_path):
    need("/usr/bin/mvn")
    shutil.copytree(LOGINS / "spring", tmp_path / "app")
    run("mvn", "--quiet", "--batch-mode", "package", cwd=tmp_path / "app", timeout=600)
    port = free_port()
    request = f"--url=http://127.0.0.1:{port}/login", "--csrf=_csrf"
    server = "java", "-jar", tmp_path / "app/target/shop-1.jar", "--server.address=127.0.0.1"
    words = *request, "--data=username={}&password=wrong", "--", *server, f"--server.port={port}"
    close(tmp_path, "alice", "bobby", *words, hook="hook = java:org.springframework.security.")


def test_tomcat(tmp_path):
    need(TOMCAT)
    port = free_port()
    files = {
        "conf/server.xml": f"""<Server port="-1"><Service name="s">
            <Connector address="127.0.0.1" port="{port}"/><Engine name="e" defaultHost="h">
            <Realm className="org.apache.catalina.realm.MemoryRealm"><CredentialHandler
              className="org.apache.catalina.realm.SecretKeyCredentialHandler" iterations="1"/>
            </Realm><Host name="h" appBase="webapps"/></Engine></Service></Server>""",
        "conf/tomcat-users.xml": f"""<tomcat-users>
            <user username="alice" password="00ff$10000${"ab" * 20}" roles="r"/></tomcat-users>""",
        "webapps/ROOT/WEB-INF/web.xml": """<web-app><security-constraint><web-resource-collection>
            <url-pattern>/login</url-pattern></web-resource-collection>
            <auth-constraint><role-name>r</role-name></auth-constraint></security-constraint>
            <servlet><servlet-name>d</servlet-name>
            <servlet-class>org.apache.catalina.servlets.DefaultServlet</servlet-class></servlet>
            <servlet-mapping><servlet-name>d</servlet-name><url-pattern>/</url-pattern>
            </servlet-mapping><login-config><auth-method>BASIC</auth-method></login-config>
            </web-app>""",
        "conf/catalina.properties": f'common.loader="{TOMCAT}/lib/*.jar"',
        "temp/empty": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    request = f"--url=http://127.0.0.1:{port}/login", "--user={}:wrong"
    server = TOMCAT / "bin/catalina.sh", "run"
    env, hook = {"CATALINA_BASE": tmp_path}, "hook = java:org.apache.catalina."
    close(tmp_path, "alice", "bobby", *request, "--", *server, hook=hook, env=env)


def test_apaches_policy_raises_no_warning_and_a_long_password_is_told(tmp_path):
    need(APACHE)
    port, modules = free_port(), "mpm_event authn_core authn_file authz_core authz_user auth_basic"
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # its workers run as a user of their own
        hashed = run("openssl", "passwd", "-6", "right").stdout  # its cost grows with the password
        (folder / "users").write_text(f"alice:{hashed}")
        lines = (
            f"LoadModule {m}_module /usr/lib/apache2/modules/mod_{m}.so" for m in modules.split()
        )
        (folder / "conf").write_text(
            "\n".join(lines)
            + f"""
            ServerName localhost\nListen 127.0.0.1:{port}\nUser nobody\nGroup nogroup
            PidFile pid\nErrorLog log\nDocumentRoot {folder}
            <Location /login>
            AuthType Basic\nAuthName test\nAuthUserFile users\nRequire valid-user
            </Location>
            """
        )
        url, server = f"http://127.0.0.1:{port}/login", [APACHE, "-d", folder, "-f", "conf"]
        server.append("-DFOREGROUND")
        words = f"--url={url}", "--user={}:wrong", "--", *server
        record = close(tmp_path, "alice", "bobby", *words, hook="hook = ")
        assert any(note.startswith("after a password of 400") for note in record["notes"])

        (folder / "log").unlink()
        policy = shutil.copy(tmp_path / "policy.ini", folder)
        with running(["setsid", FIXEDTIME, "run", "--policy", policy, "--", *server], port):
            assert {curl(url, f"-u{user}:wrong") for user in ["alice", "bobby"] * 100} == {401}
        assert "fixedtime: " not in (folder / "log").read_text()


def behind_nginx(folder, rounds, *server):
    port = free_port()
    request = f"--url=http://127.0.0.1:{port}/login?rounds={rounds}", FORM
    env = {"PATH": path_with_nginx(), "NODE_PATH": NODE_MODULES}
    words = *request, "--", *server, port
    record = close(folder, "alice", "bobby", *words, hook="[login]", env=env, cwd=folder)
    assert record["nginx_configuration"] == str(folder / "fixedtime-nginx.conf")
    assert record["long_inputs"]["after"]


def test_express(tmp_path):
    need(NODE_MODULES / "express")
    behind_nginx(tmp_path, 15_000, "node", ROOT / "selftests/nginx/logins/app.js")


def test_go(tmp_path):
    run("go", "build", "-o", tmp_path / "login", ROOT / "selftests/nginx/logins/main.go")
    behind_nginx(tmp_path, 40_000, tmp_path / "login")


def test_dovecot_through_a_client(tmp_path):
    need("/usr/lib/dovecot/imap-login")
    if os.geteuid():
        pytest.skip("Dovecot starts its parts as other users, and so needs root")
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # its parts run as users of their own
        (folder / "users").write_text(ALICE.replace("$05$", "$07$") + "\n")
        (folder / "conf").write_text(f"""
            base_dir = {folder}/run\nstate_dir = {folder}/state\nlog_path = {folder}/log
            protocols = imap\nlisten = 127.0.0.1\nssl = no\nauth_failure_delay = 0
            passdb {{\ndriver = passwd-file\nargs = {folder}/users\n}}
            passdb {{\ndriver = static\nargs = nopassword=y nologin=y nodelay=y\n}}
            userdb {{\ndriver = static\n}}
            service imap-login {{\ninet_listener imap {{\nport = {port}\n}}\nservice_count = 0\n}}
            service anvil {{\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}
            """)
        client = f"--client=curl -s --noproxy '*' imap://127.0.0.1:{port}/ --user {{}}:wrong"
        server = DOVECOT, "-F", "-c", folder / "conf"
        close(tmp_path, "alice", "bobby", client, "--", *server, hook="hook = ")
