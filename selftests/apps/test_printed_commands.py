# SPDX-License-Identifier: MIT
"""The commands of the README, the tutorial and the page on logins do what those pages say.

Only their ports are changed. Blocks marked "console" need root or run the checks themselves.
"""

import os
import re
import shutil

import pytest

from fixedtime import timings
from harness import manual
from harness.leakcheck import assert_bounded, assert_exceeds
from harness.servers import ALICE, curl, free_port, nginx_root, running, total
from harness.support import BUILD, ROOT, run

README, TUTORIAL, LOGINS = "README.md", "docs/tutorial.md", "docs/logins.md"
# A failed step must not leave its server behind.
PROLOGUE = """trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
trap 'echo "$? $BASH_COMMAND" >>"$FAILURES"' ERR
"""
MENDS = {"A dummy hash for a login": "app.py", "A queue for a reset": "accounts.py"}
PROTECTED = {"Lockout": "accounts:authenticate", "Mail": "accounts:request_reset"}
SERVERS = {"Apache": "apache2", "HAProxy": "haproxy"}
LEAK = "1 fixedtime measure"
APACHE_MODULES = "mpm_event authn_core authn_file authz_core authz_user auth_basic"


class Shell:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        path = f"{BUILD / 'bin'}:{nginx_root() / 'usr/sbin'}:{os.environ['PATH']}:/usr/sbin"
        self.env = {"PATH": path, "no_proxy": "*", "FAILURES": folder / "failures"}

    def script(self, blocks):
        return re.sub(r":80[08]0\b", f":{self.port}", "".join(blocks))

    def run(self, *blocks):
        """The output, and the status and subcommand of each fixedtime that did not exit with 0."""
        self.env["FAILURES"].write_text("")
        script = PROLOGUE + self.script(blocks)
        result = run("bash", "-c", script, env=self.env, cwd=self.folder, status=None, timeout=1200)
        print(result.stdout, result.stderr)
        lines = self.env["FAILURES"].read_text().splitlines()
        return result.stdout, [" ".join(line.split()[:3]) for line in lines]

    def saved(self):
        samples = timings.read(self.folder / "after.csv")
        return samples.classes, samples.ns


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def flask(tmp_path):
    return Shell(shutil.copytree(ROOT / "examples/flask", tmp_path / "examples/flask"))


def assert_closed(shell, failures, bound_ns):
    """Some CPUs resolve what the pad leaves, so the samples are held to the bound instead."""
    assert failures in ([], [LEAK])
    assert_bounded("after", *shell.saved(), bound_ns, processes=1)


def test_every_block_of_these_pages_has_a_test():
    tested = {*MENDS, *PROTECTED, *SERVERS}
    for heading, language, _ in manual.code(LOGINS):
        # selftests/nginx/test_manual.py runs the configuration for second routes.
        assert heading in tested if language in ("sh", "python") else heading == "Second routes"
    for page in README, TUTORIAL:
        assert sorted(kind for _, kind, _ in manual.code(page) if kind != "sh") == ["console"]
    assert len(manual.blocks(README, "sh")) == 2


@pytest.mark.timing
def test_the_tutorial_shows_finds_and_closes_the_leak(shell):
    output, failures = shell.run(*manual.blocks(TUTORIAL, "sh"))
    story = r"^LEAK.*preset = nginx-auth-basic.*^budget = .*login"
    assert re.search(story, output, re.M | re.S) and failures[0] == LEAK
    assert_closed(shell, failures[1:], 500_000)
    assert (shell.folder / "before.png").exists() and (shell.folder / "after.png").exists()


@pytest.mark.timing
@pytest.mark.parametrize(
    "heading",
    # A hash's own time varies too much on a shared host for CI to rely on that bound.
    [pytest.param("A dummy hash for a login", marks=pytest.mark.slow), "A queue for a reset"],
)
def test_a_mend_in_the_code_closes_the_leak(flask, heading):
    commands = manual.blocks(LOGINS, "sh", heading)
    assert flask.run(*commands)[1] == [LEAK]
    assert_exceeds("before", *flask.saved(), 1_000_000, processes=1)
    (flask.folder / "after.csv").unlink()
    with (flask.folder / MENDS[heading]).open("a") as source:
        source.writelines(manual.blocks(LOGINS, "python", heading))
    assert_closed(flask, flask.run(*commands)[1], 1_000_000)


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.usefixtures("flask")
def test_the_readme_closes_the_login_and_serves_it_protected(shell):
    protect, serve = manual.blocks(README, "sh")
    output, failures = shell.run(protect)
    assert not failures and "NO LEAK: there was a leak" in output
    folder, url = shell.folder / "examples/flask", f"http://127.0.0.1:{shell.port}/login"
    assert (folder / "fixedtime-report.html").exists()
    command = ["env", "-C", folder, f"PATH={shell.env['PATH']}", "bash", "-c"]
    with running([*command, f"exec {shell.script(serve)}"], shell.port):
        jar = ["--silent", "--noproxy", "*", "-b", folder / "cookies", "-c", folder / "cookies"]
        token = re.search('value="(.*?)"', run("curl", *jar, url).stdout)[1]
        assert curl(*jar, "--data", f"csrf_token={token}&user=bobby&password=x", url) == 401
        assert total(folder / "fixedtime.ini", "authenticate") == 1


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.parametrize("heading", PROTECTED)
def test_protect_closes_a_login_with_a_lockout_and_a_reset(flask, heading):
    output, failures = flask.run(*manual.blocks(LOGINS, "sh", heading))
    assert not failures and "NO LEAK: there was a leak" in output
    assert f"hook = python:{PROTECTED[heading]}" in (flask.folder / "fixedtime.ini").read_text()


def write_apaches_configuration(shell):
    """Under root, the workers run as a user who cannot reach the test's folder by its path."""
    modules = "".join(
        f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
        for name in APACHE_MODULES.split()
    )
    shell.folder.chmod(0o755)
    (shell.folder / "users").write_text(ALICE + "\n")
    (shell.folder / "test.conf").write_text(f"""{modules}
        ServerRoot {shell.folder}\nServerName localhost\nListen 127.0.0.1:{shell.port}
        PidFile pid\nErrorLog log\nUser www-data\nGroup www-data\nDocumentRoot /usr/share
        <Location />
            AuthType Basic\nAuthName test\nAuthUserFile /proc/self/cwd/users\nRequire valid-user
        </Location>""")


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.parametrize("heading", SERVERS)
def test_a_hook_closes_a_web_servers_basic_authentication(shell, heading):
    if not shutil.which(SERVERS[heading], path=shell.env["PATH"]):
        pytest.skip(f"install {SERVERS[heading]}")
    if heading == "Apache":
        write_apaches_configuration(shell)
    output, failures = shell.run(*manual.blocks(LOGINS, "sh", heading))
    assert re.search(r"^LEAK.*\[login\] \d+ calls", output, re.M | re.S)
    assert "HTTP 401" in output and not re.search("HTTP (?!401)", output)
    assert_closed(shell, failures, 1_000_000)
