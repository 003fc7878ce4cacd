# SPDX-License-Identifier: MIT
"""Policies as people write them, and the mistakes that they make."""

import os
import random
import re

import pytest

from fixedtime import policy
from fixedtime.errors import UserError
from harness.support import fixedtime, write_policy

PLAIN = "[sign]\nhook = libgmp.so.10:__gmpz_powm\nbudget = 1500us\nwait = sleep\n"
CANONICAL = (
    "[sign]\nhook = libgmp.so.10:__gmpz_powm\nbudget = 1500us\npenalty = 50us\nrefill = 50us\n"
    "wait = sleep\n"
)


def understood(folder, text):
    return policy.canonical(policy.load(write_policy(folder, text)))


def test_policy_check_prints_the_canonical_form(tmp_path):
    output = fixedtime("policy", "check", write_policy(tmp_path, PLAIN)).stdout
    assert output.startswith(CANONICAL)


def test_policy_check_names_the_line_at_fault(tmp_path):
    write_policy(tmp_path, "[login]\n\n# slow\nbudget = 12\n", "login.ini")
    errors = fixedtime("policy", "check", "login.ini", cwd=tmp_path, status=2).stderr
    assert errors == 'fixedtime: login.ini:4: budget "12" has no unit; write 12ms or 12us\n'


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\n\t  "),
        PLAIN.replace("\n", "  # a = b\n"),
        PLAIN.replace("\n", " ; note\n\n;" + "x" * 1000 + "\n"),
        PLAIN.replace("budget", "Budget").replace("wait = sleep", "WAIT=Sleep"),
        PLAIN.replace(" = ", "\u00a0=\u00a0"),
        PLAIN.replace("[sign]", "[ sign ]"),
        PLAIN.replace("budget =", "budget:"),
        *(
            PLAIN.replace("1500us", time)
            for time in ("1.5 ms", "1.5\u00a0ms", "1500\u00b5s", "1500 \u03bcs", ".0015s", "1.5MS")
        ),
    ],
)
def test_another_spelling_reads_the_same(tmp_path, text):
    assert understood(tmp_path, text) == understood(tmp_path, PLAIN)


@pytest.mark.parametrize(
    ("lines", "line", "complaint"),
    [
        ("budget = 0ms", 2, "is zero"),
        ("budget = -1ms", 2, "is negative"),
        ("budget = 3601s", 2, "too long"),
        ("budget = 18446744073709551617ns", 2, "too long"),
        ("budget = 1,500ms", 2, "ambiguous"),
        ("budget = 1e3us", 2, "unknown unit"),
        ("budget = 1ms 500us", 2, "unknown unit"),
        ("budget = fast", 2, "not a time"),
        ("budget =", 2, "has no value"),
        ("budget 1ms", 2, "write KEY = VALUE"),
        ("bugdet = 1ms", 2, 'nearest is "budget"'),
        ("budget = 1ms\nrequires = padding", 3, 'nearest is "require"'),
        ("budget = 1ms\nbudget = 2ms", 3, "already set on line 2"),
        ("budget = 1ms\nwait = nap", 3, "write spin or sleep"),
        ("budget = 1ms\nrequire = all", 3, "write padding, isolation or exclusive"),
        ("budget = 1ms\nmax_overtimes = -1", 3, "not a count"),
        ("budget = 1ms\nhook = powm", 3, "names no function"),
        ("preset = nosuch", 2, "choose from: crypt gmp-powm"),
        ("preset = crypt, gmp-powm", 2, "no such preset"),
        ("hook = python:bad", 2, "write python:MODULE:QUALIFIED.NAME"),
        ("hook = python:app:check()", 2, "write python:MODULE"),
        ("hook = python::check", 2, "write python:MODULE"),
        ("hook = java:a.B.check", 2, "write java:CLASS#METHOD"),
        ("hook = java:a/B#check", 2, "write java:CLASS#METHOD"),
        ("hook = java:B#check\nlength = arg1", 2, '"length" is for native hooks only'),
        ("hook = python:a:b\nskip = arg1 == NULL", 2, '"skip" is for native hooks only'),
        ("hook = 12+zz", 2, "BUILD-ID+OFFSET"),
        ("hook = 0123456789+0x", 2, "hexadecimal"),
        ("hook = a:0123456789+10000000000000000", 2, "hexadecimal"),
        ('hook = "a.so:f"', 2, "remove the quotes"),
        ("hook = :f", 2, "write LIBRARY:SYMBOL"),
        ("hook = a.so:f@", 2, "write one LIBRARY:SYMBOL"),
        ("hook = a.so: f", 2, "write one LIBRARY:SYMBOL"),
        ("hook = a.so:f,g", 2, "write one LIBRARY:SYMBOL"),
        ("hook = a.so:Key::sign", 2, "too many colons"),
        ("hook = Python:app:check", 2, "too many colons"),
        ("budget = 1ms\nhook = a:b\n[b]\nhook = a:b", 5, "already hooked on line 3"),
        ("budget = 1ms\nhook = a:b\nskip = arg0 == NULL", 4, "not a condition"),
        ("budget = 1ms\nwatchdog = 1s", 3, "set mode = constant-trace"),
        ("budget = 1ms\nmode = warm", 1, "has no warm_budget"),
        ("budget = 1ms\nmode = warm\nwarm_budget = 2ms", 4, "longer than budget"),
        ("budget = 1ms\nmode = transactional\nhook = a:b", 3, "cannot run in a transaction"),
        ("budget = 1ms\nmode = warm\npreset = crypt", 3, "cannot declare tables"),
        ("budget = 1ms\nuntil = reply", 3, "the program itself ends it"),
        ("hook = a:b\nuntil = close", 3, "write return or reply"),
        ("hook = java:B#check\nuntil = reply", 3, "cannot hold java:B#check"),
        ("hook = a:b\nuntil = reply\nmode = constant-trace", 3, "use mode = pad"),
        ("budget = 1ms\nlength = arg2", 3, "has no hook"),
        ("budget = 1ms\nhook = a:b\nlength = arg2", 1, "has no per_unit"),
        ("budget = 1ms\n[a]\nbudget = 1ms", 3, "duplicate section [a], first on line 1"),
        ("budget = 1ms\n[empty]", 3, "[empty] has no budget"),
        ("budget = 1ms\n[open", 3, "not a section"),
        ("budget = 1ms\n[]", 3, "1 to 127 bytes"),
        (f"budget = 1ms\n[{'n' * 128}]", 3, "1 to 127 bytes"),
        ("budget = 1ms\0", 2, "not UTF-8"),
        ("# " + "x" * 5000, 2, "limit of 4096"),
        ("".join(f"[s{i}]\n" for i in range(512)), 513, "limit of 512"),
        ("".join(f"hook = a:f{i}\n" for i in range(513)), 514, "limit of 512"),
    ],
    ids=lambda value: str(value)[:30].replace("\0", ""),
)
def test_a_mistake_is_refused_with_its_line(tmp_path, lines, line, complaint):
    with pytest.raises(UserError, match=rf"policy\.ini:{line}: .*{re.escape(complaint)}"):
        understood(tmp_path, f"[a]\n{lines}\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "no section"), ("budget = 1ms\n", "outside any section"), ("\n" * 2**21, "limit")],
    ids=["empty", "headless", "huge"],
)
def test_a_file_that_is_no_policy_is_refused(tmp_path, text, complaint):
    with pytest.raises(UserError, match=complaint):
        understood(tmp_path, text)


@pytest.mark.parametrize(
    "hook",
    [
        "libstdc++.so.6:_ZNSt8ios_base4InitC1Ev@@GLIBCXX_3.4",
        "/opt/my app:v2/lib.so:f.part.0",
        "./server:0123456789abcdef+1A0",
        "python:my-script:Größe.prüfen",
        "java:a.B$1#lambda$run$0",
    ],
)
def test_an_unusual_hook_is_accepted(tmp_path, hook):
    assert f"hook = {hook}\n" in understood(tmp_path, f"[a]\nhook = {hook}\nbudget = 1ms")


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="not a regular file"):
        policy.load(tmp_path / "pipe")


@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_a_policy_that_others_can_write_is_refused(tmp_path, mode):
    path = write_policy(tmp_path, PLAIN)
    path.chmod(mode)
    with pytest.raises(UserError, match="chmod go-w"):
        policy.load(path)


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a file away needs root")
def test_another_users_policy_is_refused(tmp_path):
    path = write_policy(tmp_path, PLAIN)
    os.chown(path, 65534, 0)
    with pytest.raises(UserError, match="chown"):
        policy.load(path)


def test_long_names_and_values_are_kept_whole(tmp_path):
    name, hook = "n" * 127, f"java:{'a.' * 1000}B#sign"
    sections = policy.load(write_policy(tmp_path, f"[{name}]\nhook = {hook} # c\nbudget = 1s"))
    assert sections[name].hooks == [hook]


def test_random_policies_keep_their_times_through_a_round_trip(tmp_path):
    seeded = random.Random(1)
    scales = {"ns": 0, "us": 3, "µs": 3, "ms": 6, "s": 9}
    for _ in range(100):
        budgets = [seeded.randrange(1, 10 ** seeded.randrange(1, 13)) for _ in range(8)]
        text = ""
        for index, ns in enumerate(budgets):
            unit, places = seeded.choice(list(scales.items()))
            whole, fraction = divmod(ns, 10**places)
            lines = [f"budget = {whole}.{fraction:0{places}}{unit}", f"hook = lib:f{index}"]
            optional = ["wait = sleep", "require = padding", "skip = arg3==0", "max_overtimes = 7"]
            optional += ["until = reply"]
            lines += seeded.sample(optional, seeded.randrange(5))
            seeded.shuffle(lines)
            text += "\n".join([f"[s {index}]", *lines, ""])
        canonical = understood(tmp_path, text)
        assert understood(tmp_path, canonical) == canonical
        times = re.findall(r"budget = (\d+)(\w+)", canonical)
        assert [int(number) * 10 ** scales[unit] for number, unit in times] == budgets


def test_an_update_keeps_every_other_byte(tmp_path):
    before = (
        "\ufeff# top\r\n[a] ; one\r\n  Budget=1ms  # why\r\n\r\n# next\r\n[b]\r\n\twait = sleep"
    )
    path = write_policy(tmp_path, before)
    path.chmod(0o640)
    link = tmp_path / "link.ini"
    link.symlink_to(path)
    policy.update(link, {"a": {"budget": "2ms", "penalty": "3us"}, "b": {"budget": "4ms"}})
    after = before.replace("1ms  # why\r\n", "2ms  # why\r\n  penalty = 3us\r\n")
    assert path.read_bytes().decode() == after + "\r\n\tbudget = 4ms\r\n"
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
