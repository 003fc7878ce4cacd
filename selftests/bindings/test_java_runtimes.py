# SPDX-License-Identifier: MIT
"""java: hooks work on the newest Java, on its virtual threads, and under any class loader."""

import re
import zipfile
from pathlib import Path

import pytest

from bindings.programs import JAR, JAVA, assert_refused, rows_of, run_hooked
from harness.hooking import BUDGET_NS, hook_policy
from harness.leakcheck import assert_bounded, assert_exceeds
from harness.support import FIXEDTIME, fixedtime, run, write_policy

JAVAC = Path(JAVA[0]).with_name("javac")
QUICKLY = "-J-XX:TieredStopAtLevel=1"

LOGIN = """package shop;
public class Login implements Runnable {
    static void verify() {}
    public void run() {
        long start = System.nanoTime();
        verify();
        System.out.println(System.nanoTime() - start);
    }
}"""
# Defines the class from a place that only it knows, or from a jar inside its own.
HOST = """import java.io.*; import java.util.zip.*;
public class Host extends ClassLoader {
    public static void main(String[] words) throws Exception {
        InputStream jar = Host.class.getResourceAsStream("/BOOT-INF/lib/shop.jar");
        var zip = new ZipInputStream(jar != null ? jar : new FileInputStream(System.getenv("JAR")));
        zip.getNextEntry();
        byte[] code = zip.readAllBytes();
        Class<?> login = new Host().defineClass(null, code, 0, code.length);
        ((Runnable) login.getConstructor().newInstance()).run();
    }
}"""
PLAIN = "public class Plain { public static void main(String[] words) {} }"

THREADS = """import java.util.*; import java.util.concurrent.*;
public class Threads {
    sealed interface Kind permits Depth {}
    record Depth(int left) implements Kind {}
    static void verify(Kind kind) throws Exception {
        switch (kind) {
            case Depth(int left) when left > 0 -> verify(new Depth(left - 1));
            case Depth done -> Thread.sleep(1); // it may wake on another carrier
        }
    }
    static long time(int depth) throws Exception {
        long start = System.nanoTime();
        try {
            verify(new Depth(depth));
        } catch (InterruptedException early) {}
        return System.nanoTime() - start;
    }
    static void quick() {}
    static long interrupted() {
        Thread.currentThread().interrupt();
        long start = System.nanoTime();
        quick();
        return Thread.interrupted() ? System.nanoTime() - start : -1;
    }
    public static void main(String[] words) throws Exception {
        var calls = new ArrayList<Callable<Long>>(List.of(Threads::interrupted));
        for (int i = 0; i < Integer.parseInt(words[0]); i++) calls.add(() -> time(3));
        System.out.println(time(0));
        try (var pool = Executors.newVirtualThreadPerTaskExecutor()) {
            for (var call : pool.invokeAll(calls)) System.out.println(call.get());
        }
        if (System.getProperty("net.bytebuddy.experimental") != null) System.exit(1);
    }
}"""
SAMPLER = """import java.util.*;
public class Sampler {
    static void verify(long nanos) {
        for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {}
    }
    public static void main(String[] words) throws Exception {
        var rows = new StringBuilder("class,ns\\n");
        Thread.startVirtualThread(() -> {
            for (int secret : new Random().ints(600, 0, 2).toArray()) {
                long start = System.nanoTime();
                verify(secret * 1_000_000L);
                long elapsed = System.nanoTime() - start;
                rows.append(secret).append(',').append(elapsed).append('\\n');
            }
        }).join();
        System.out.print(rows);
    }
}"""
FORGETFUL = """import fixedtime.Interval;
public class Forgetful {
    public static void main(String[] words) throws Exception {
        Interval interval = Interval.lookup("test");
        var thread = new java.util.concurrent.FutureTask<Long>(() -> {
            interval.begin();
            Thread.sleep(1200);
            long start = System.nanoTime();
            interval.begin().close();
            return System.nanoTime() - start;
        });
        Thread.startVirtualThread(thread);
        System.out.println(thread.get());
    }
}"""
THREAD_HOOKS = "java:Threads#verify java:Threads#quick"


def compile_java(javac, folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.java").write_text(source)
    run(javac, QUICKLY, "-cp", JAR, "-d", folder, *(folder / f"{name}.java" for name in sources))
    return folder


def write_jar(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as jar:
        for name, file in entries.items():
            jar.write(file, name)
    return path


def times(result):
    return [int(line) for line in result.stdout.split()]


@pytest.fixture(scope="module")
def jars(tmp_path_factory):
    built = tmp_path_factory.mktemp("java")
    compile_java(JAVAC, built, Login=LOGIN, Host=HOST, Plain=PLAIN)
    login = {"shop/Login.class": built / "shop/Login.class"}
    shop = write_jar(built / "base/webapps/shop/WEB-INF/lib/shop.jar", login)
    host = {"Host.class": built / "Host.class"}
    return {
        "base": built / "base",
        "shop": shop,
        "host": write_jar(built / "host.jar", host),
        "boot": write_jar(built / "boot.jar", host | {"BOOT-INF/lib/shop.jar": shop}),
        "plain": write_jar(built / "plain.jar", {"Plain.class": built / "Plain.class"}),
    }


@pytest.mark.parametrize("place", ["a jar in the jar", "a named folder", "an unknown place"])
def test_a_class_that_only_the_programs_loader_finds_is_padded(tmp_path, jars, place):
    options = {
        "a jar in the jar": ["-cp", jars["boot"]],
        "a named folder": ["-cp", jars["host"], f"-Dcatalina.base={jars['base']}"],
        "an unknown place": ["-cp", jars["host"]],
    }
    command = [*JAVA, *options[place], "Host"]
    result = run_hooked(tmp_path, "java:shop.Login#verify", *command, env={"JAR": jars["shop"]})
    assert times(result)[0] >= BUDGET_NS
    assert ("so far" in result.stderr) if place == "an unknown place" else not result.stderr


def test_a_class_that_cannot_come_stops_the_start(tmp_path, jars):
    result = run_hooked(
        tmp_path, "java:shop.Lgoin#verify", *JAVA, "-cp", jars["boot"], "Host", status=2
    )
    assert_refused(result, "did you mean shop.Login?")
    result = run_hooked(
        tmp_path, "java:shop.Login#verify", *JAVA, "-cp", jars["plain"], "Plain", status=2
    )
    assert_refused(result, "not on the class path")


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    """The command of the newest JDK, with classes that it has compiled."""
    homes = {
        int(re.search(r'JAVA_VERSION="(\d+)', path.read_text())[1]): path.parent
        for path in Path("/usr/lib/jvm").glob("*/release")
        if path.with_name("bin").joinpath("javac").exists()
    }
    if max(homes) < 21:
        pytest.skip("needs a JDK of 21 or later in /usr/lib/jvm, as Debian 13 has")
    tools = homes[max(homes)] / "bin"
    built = tmp_path_factory.mktemp("threads")
    compile_java(tools / "javac", built, Threads=THREADS, Sampler=SAMPLER, Forgetful=FORGETFUL)
    strict = ["--illegal-native-access=deny"] if max(homes) >= 24 else []
    return [tools / "java", *JAVA[1:], *strict, "-cp", built, "Threads"]


@pytest.mark.parametrize("extra", ["", "stalls = credit"])
def test_the_newest_java_pads_on_virtual_threads_and_says_nothing(tmp_path, newest, extra):
    """No deferred pad can give credit, so the second case keeps each thread on its carrier."""
    hooks = "".join(f"hook = {hook}\n" for hook in THREAD_HOOKS.split())
    policy = write_policy(tmp_path, f"[a]\n{hooks}budget = {BUDGET_NS}ns\n{extra}\n")
    result = fixedtime("run", "--policy", policy, "--", *newest, 8)
    assert len(times(result)) == 10 and min(times(result)) >= BUDGET_NS
    assert "WARNING" not in result.stderr


@pytest.mark.slow
def test_waiting_virtual_threads_leave_their_carrier_to_others(tmp_path, newest):
    """On one carrier, 300 pads in a row would take five minutes."""
    policy = "[slow]\nhook = java:Threads#verify\nbudget = 1s\n"
    command = [newest[0], "-Djdk.virtualThreadScheduler.parallelism=1", *newest[1:], 300]
    result = run_hooked(tmp_path, "java:Threads#quick", *command, extra=policy, timeout=100)
    assert min(times(result)[2:]) >= 1e9


@pytest.mark.slow
def test_a_scope_left_open_on_a_virtual_thread_does_not_end_its_pads_for_good(tmp_path, newest):
    command = [newest[0], "-cp", f"{newest[-2]}:{JAR}", "Forgetful"]
    assert times(run(*command, env={"FIXEDTIME_POLICY": hook_policy(tmp_path)}))[0] >= BUDGET_NS


@pytest.mark.slow
def test_the_newest_java_prints_its_version_as_ever(tmp_path, newest):
    script = f"{newest[0]} -version 2>&1; true"
    result = run_hooked(tmp_path, THREAD_HOOKS, "sh", "-c", script)
    assert result.stdout == run("sh", "-c", script).stdout


@pytest.mark.slow
@pytest.mark.timing
def test_a_virtual_threads_call_hides_a_millisecond_of_work(tmp_path, newest):
    sampler = [*newest[:-1], "Sampler"]
    policy = write_policy(tmp_path, "[a]\nhook = java:Sampler#verify\nbudget = 6ms\n")
    assert_exceeds("unprotected", *rows_of(*sampler), 250_000, processes=2)
    rows = rows_of(FIXEDTIME, "run", "--policy", policy, "--", *sampler)
    assert_bounded("virtual thread", *rows, 250_000, processes=2)
