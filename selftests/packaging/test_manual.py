# SPDX-License-Identifier: MIT
"""The manual and the completion have every command, option, call and key, and no others."""

import re
import shlex
import sys

import pytest

import abi
from fixedtime import cli
from harness import manual
from harness.support import BUILD, ROOT, fixedtime, run, write_policy

MAN = BUILD / "share/man"
COMMANDS = sorted(path.stem for path in (ROOT / "scripts/fixedtime/commands").glob("[a-z]*.py"))
# The others also name the options of the project's own scripts.
USERS_PAGES = [
    page
    for page in [*manual.PAGES, *(ROOT / "man").glob("*.roff")]
    if page.name not in ("CONTRIBUTING.md", "results.md")
]


def plain(page):
    return page.read_text().replace("\\-", "-")


def policy_keys():
    table = (ROOT / "lib/core/policy/keys.c").read_text()
    return set(re.findall(r'\[FT_KEY_\w+\] = \{ "(\w+)"', table))


def render(page):
    result = run("groff", "-s", "-man", "-Tascii", "-P-cbou", "-rLL=300n", "-ww", page, cwd=MAN)
    assert result.stderr == ""
    return result.stdout


def complete(line, folder):
    words = line.split(" ")
    script = f"""
        . /usr/share/bash-completion/bash_completion
        . {shlex.quote(str(BUILD))}/share/bash-completion/completions/fixedtime
        COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _fixedtime
        echo "${{COMPREPLY[@]}}"
    """
    return run("bash", "-c", script, cwd=folder).stdout.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_page_has_all_its_options(command):
    options = set(re.findall(r"^  (--[a-z-]+)", fixedtime(command, "--help").stdout, re.MULTILINE))
    page = render(f"man1/fixedtime-{command}.1")
    assert options | {"--help"} <= set(re.findall("--[a-z-]+", page.partition("OPTIONS")[2]))
    assert f"fixedtime-{command}(1)" in render("man1/fixedtime.1")


def test_every_exported_call_has_a_page():
    for symbol in abi.exports():
        call = symbol.partition("@")[0]
        assert (MAN / f"man3/{call}.3").exists(), f"describe {call} in a page under man/"
        assert f"{call}(" in render(f"man3/{call}.3").partition("DESCRIPTION")[0]


def test_the_synopses_agree_with_the_header():
    source = ""
    for page in (ROOT / "man").glob("fixed_time*.3"):
        text = render(f"man3/{page.name}")
        source += text.partition("SYNOPSIS")[2].partition("Link with")[0]
    assert "fixed_time_lookup(" in source
    run("gcc", "-xc", "-", "-fsyntax-only", "-Werror", f"-I{BUILD}/include", input=source)


def test_the_policys_page_has_every_key_and_no_other():
    keys = policy_keys()
    described = render("man5/fixedtime-policy.5").partition("KEYS")[2].partition("EXAMPLES")[0]
    assert "budget" in keys
    assert set(re.findall(r"^ +(\w+) = ", described, re.MULTILINE)) == keys


def test_references_lead_to_pages():
    for page in MAN.glob("*/*"):
        text = plain(page)
        for name, section in re.findall(r"^\.BR (fixed\S+) \((\d)\)", text, re.MULTILINE):
            assert (MAN / f"man{section}/{name}.{section}").exists(), page
        for name, section in re.findall(r"\\fB(fixed\S+)\\fR\((\d)\)", text):
            assert (MAN / f"man{section}/{name}.{section}").exists(), page
    for page in manual.PAGES:
        for name in re.findall(r"`man (?:\d )?([\w-]+)`", page.read_text()):
            assert list(MAN.glob(f"*/{name}.?")), page


def printed_commands():
    for page in manual.PAGES:
        for _, language, text in manual.code(page):
            if language in ("sh", "console"):
                lines = text.replace("\\\n", " ")
                yield from re.findall(
                    r"^(?:\$ )?(?:sudo (?:-u \S+ )?)?fixedtime (.*?)(?: >.*| &)?$", lines, re.M
                )


def test_the_parser_accepts_every_command_that_the_manual_prints():
    parser, commands = cli.build_parser(), list(printed_commands())
    assert len(commands) > 20
    for command in commands:
        parser.parse_args(shlex.split(command.replace('"${logins[@]}"', "--classes a b")))


def test_every_option_that_the_manual_names_exists():
    script = ROOT / "selftests/packaging/describe_command.py"
    described = run(sys.executable, script, env={"PYTHONPATH": BUILD / "lib/fixedtime/python"})
    of_other_programs = "--with-compat --enable-native-access --cpuset-cpus --cpus --device"
    known = {*described.stdout.split(), *of_other_programs.split()}
    for page in USERS_PAGES:
        named = re.findall(r"(?:`|\\fB)(?:fixedtime )?(?:\w+ )?(--[a-z-]+)", plain(page))
        assert set(named) <= known, page


def test_every_key_that_the_manual_names_exists():
    for page in USERS_PAGES:
        assert set(re.findall(r"(?:`|\\fB)([a-z_]+) = \w", plain(page))) <= policy_keys(), page


def test_every_policy_that_the_manual_prints_is_valid(tmp_path):
    texts = [text for page in manual.PAGES for text in manual.blocks(page, "ini")]
    assert texts
    for text in texts:
        fixedtime("policy", "check", write_policy(tmp_path, text))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fixedtime doc", "doctor"),
        ("fixedtime run --pol", "--policy"),
        ("fixedtime run --policy si", "sign.ini"),
        ("fixedtime policy ch", "check"),
        ("fixedtime policy check si", "sign.ini"),
        ("fixedtime analyze --decimal co", "comma"),
        ("fixedtime run --policy sign.ini -- sha512s", "sha512sum"),
    ],
)
def test_bash_completes(tmp_path, line, expected):
    (tmp_path / "sign.ini").touch()
    assert set(complete(line, tmp_path)) == {expected}


def test_zsh_can_read_its_completion():
    script = BUILD / "share/zsh/site-functions/_fixedtime"
    run("zsh", "-n", script)
    assert all(f"{command}:" in script.read_text() for command in COMMANDS)
