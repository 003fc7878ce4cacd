# SPDX-License-Identifier: MIT
"""`fixedtime protect` closes real logins within ten minutes, with no hook named by its user."""

import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness.servers import ALICE, free_port
from harness.support import ROOT, run
from protect.protecting import path_with_nginx, protect

pytestmark = [pytest.mark.slow, pytest.mark.timing]

LOGINS = Path(__file__).with_name("logins")
TOMCAT, NODE_MODULES = Path("/usr/share/tomcat10"), Path("/usr/share/nodejs")
FORM = "--data=user={}&password=wrong"


def need(is_there, packages):
    if not is_there:
        pytest.skip(f"install {packages}")


def django(folder, path, data, allauth=False, classes=("user0000", "none0000")):
    need(importlib.util.find_spec("django"), "python3-django")
    env = {"PYTHONPATH": f"{LOGINS}:{os.environ.get('PYTHONPATH', '')}"}
    env |= {"PYTHONDONTWRITEBYTECODE": 1} | ({"ALLAUTH": 1} if allauth else {})
    run(sys.executable, LOGINS / "django_site.py", cwd=folder, env=env)
    address = f"127.0.0.1:{free_port()}"
    request = f"--url=http://{address}{path}", "--csrf=csrfmiddlewaretoken", f"--data={data}"
    server = "gunicorn", f"--bind={address}", "django_site"
    return protect(folder, *classes, *request, "--", *server, cwd=folder, env=env)


def test_allauth_with_its_lockout_on(tmp_path):
    need(importlib.util.find_spec("allauth"), "django-allauth 65.2")
    lists = tmp_path / "user", tmp_path / "none"
    for path in lists:
        path.write_text("".join(f"{path.name}{number:04}\n" for number in range(2000)))
    record = django(tmp_path, "/login/", "login={}@example.test&password=wrong", True, lists)
    assert "hook = python:" in record["policy"]["text"]


def test_djangos_reset_form(tmp_path):
    record = django(tmp_path, "/password_reset/", "email={}@example.test")
    assert "hook = python:" in record["policy"]["text"]


def test_djangos_own_login_gets_a_verdict(tmp_path):
    assert django(tmp_path, "/login/", "username={}&password=wrong")["verdict"] == "no leak"


def test_tomcat(tmp_path):
    need(TOMCAT.exists(), "tomcat10-common")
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
    env = {"CATALINA_BASE": tmp_path}
    record = protect(tmp_path, "alice", "bobby", *request, "--", *server, env=env)
    assert "hook = java:org.apache.catalina." in record["policy"]["text"]


def behind_nginx(folder, rounds, *server):
    port = free_port()
    request = f"--url=http://127.0.0.1:{port}/login?rounds={rounds}", FORM
    env = {"PATH": path_with_nginx(), "NODE_PATH": NODE_MODULES}
    record = protect(folder, "alice", "bobby", *request, "--", *server, port, env=env, cwd=folder)
    assert record["nginx_configuration"] == str(folder / "fixedtime-nginx.conf")
    assert record["long_inputs"]["after"]


def test_express(tmp_path):
    need(shutil.which("node") and (NODE_MODULES / "express").exists(), "node-express")
    behind_nginx(tmp_path, 15_000, "node", ROOT / "selftests/nginx/logins/app.js")


def test_go(tmp_path):
    run("go", "build", "-o", tmp_path / "login", ROOT / "selftests/nginx/logins/main.go")
    behind_nginx(tmp_path, 40_000, tmp_path / "login")


def test_dovecot_through_a_client(tmp_path):
    need(
        Path("/usr/lib/dovecot/imap-login").exists() and not os.geteuid(), "dovecot-imapd, as root"
    )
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
        server = "/usr/sbin/dovecot", "-F", "-c", folder / "conf"
        record = protect(tmp_path, "alice", "bobby", client, "--", *server)
    assert record["before"]["verdict"] == "leak"
