# SPDX-License-Identifier: MIT
"""`fixedtime find` names Java methods, also behind a class loader of the program's own."""

import json

import pytest

from harness.servers import free_port
from harness.support import BUILD, fixedtime, run

pytestmark = pytest.mark.skipif(
    not (BUILD / "share/java/fixedtime-trace.jar").exists(), reason="it was built without Java"
)

LAUNCHER = """
    public class Launcher {
        public static void main(String[] words) throws Exception {
            java.net.URL[] path = {new java.io.File("app/").toURI().toURL()};
            new java.net.URLClassLoader(path).loadClass("shop.Login")
                .getMethod("serve", int.class).invoke(null, Integer.parseInt(words[0]));
        }
    }"""
LOGIN = """
    package shop;
    public class Login {
        static void hash() throws Exception { Thread.sleep(10); }
        static void lookUp(int user) throws Exception {
            if (user == 'a') { hash(); throw new IllegalStateException(); }
        }
        static byte check(int user) throws Exception { return check(user, 2); }
        static byte check(int user, long depth) throws Exception {
            if (depth > 0) return check(user, depth - 1);
            try { lookUp(user); } catch (IllegalStateException wrong) { return 'w'; }
            return 'u';
        }
        static void answer(java.net.Socket client) throws Exception {
            try (client) { client.getOutputStream().write(check(client.getInputStream().read())); }
            catch (java.io.IOException gone) { }
        }
        public static void serve(int port) throws Exception {
            var listener = new java.net.ServerSocket(port, 9, java.net.InetAddress.getLoopbackAddress());
            while (true) {
                var client = listener.accept();
                if (client.getInputStream().read() > 0) answer(client); else client.close();
            }
        }
    }"""  # noqa: E501


def test_the_method_that_catches_the_difference_is_named(tmp_path):
    (tmp_path / "Launcher.java").write_text(LAUNCHER)
    (tmp_path / "Login.java").write_text(LOGIN)
    run("javac", "-d", "app", "Launcher.java", "Login.java", cwd=tmp_path)
    (tmp_path / "app/Launcher.class").rename(tmp_path / "Launcher.class")
    port = free_port()
    request = "--classes", "a", "b", "--samples=60", f"--url=tcp://127.0.0.1:{port}", "--data=-{}"
    result = fixedtime("find", "--json", *request, "--", "java", "Launcher", port, cwd=tmp_path)
    record = json.loads(result.stdout)
    rows = {row["function"]: row for row in record["functions"]}
    assert [each["hook"] for each in record["suggestions"]] == ["java:shop.Login#check"]
    assert rows["java:shop.Login#hash"]["only_class"] == "a"
    assert rows["java:shop.Login#lookUp"]["raises_for"] == "a"
    assert rows["java:shop.Login#answer"]["sends_reply"]
    assert all(name.startswith("java:shop.") for name in rows)
