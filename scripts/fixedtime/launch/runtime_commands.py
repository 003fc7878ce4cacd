# SPDX-License-Identifier: MIT
"""Finds the Python interpreter or the JVM that a command starts, and how it is started."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fixedtime.errors import UserError
from fixedtime.launch import binaries

PYTHON = re.compile(r"(python|pypy)[\d.]*[dt]?(-dbg)?")
SHELLS = {"sh", "bash", "dash"}
SCRIPT_BYTES = 1 << 20

# What the hooks travel in. A new value that keeps the old one has a "$".
CARRIERS = re.compile(r"\b(PYTHONPATH|JAVA_TOOL_OPTIONS|FIXEDTIME_POLICY)\b")


def is_python(word: str) -> bool:
    return bool(PYTHON.fullmatch(os.path.basename(word)))


def check_environment_survives(words: Sequence[str]) -> None:
    """`words` stand before an interpreter's name: a wrapper, its options, or assignments."""
    has_env = "env" in map(os.path.basename, words)
    for word in words:
        clears = has_env and binaries.UNPROTECTS.match(word)
        if clears or (CARRIERS.search(word) and "$" not in word):
            raise UserError(
                f'"{shlex.join(words)}" drops the variables that carry the hooks; '
                'set the environment before "fixedtime run" instead'
            )


def unwrap(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """The command behind #! lines and wrappers. A shim that is named python or java stays."""
    words = list(command)
    for _ in range(binaries.MAX_INTERPRETERS + 1):
        path = binaries.which(words[0], env)
        if not path or is_python(words[0]) or path.name == "java":
            break
        first_line = binaries.head(path, 256).split(b"\n")[0]
        if first_line.startswith(b"#!"):
            words = [*os.fsdecode(first_line[2:]).split(), str(path), *words[1:]]
        elif path.name in binaries.WRAPPERS:
            start = next((i for i, w in enumerate(words) if i and binaries.which(w, env)), 0)
            check_environment_survives(words[:start])
            words = words[start:]
    return words


def shell_text(words: Sequence[str]) -> str:
    """What a shell is asked to run: its arguments, and its script."""
    if os.path.basename(words[0]) not in SHELLS:
        return ""
    operands = [word for word in words[1:] if not word.startswith("-")]
    if operands and os.path.isfile(operands[0]):
        with open(operands[0], errors="replace") as script:
            return script.read(SCRIPT_BYTES)
    return "".join(operands[:1])


def shell_commands(text: str) -> Iterator[list[str]]:
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words: list[str] = []
        try:
            for word in lexer:
                if word.strip("();|&"):
                    words.append(word)
                else:
                    yield words
                    words = []
        except ValueError:  # a quotation goes on in the next line
            pass
        yield words


def pythons(command: Sequence[str], env: Mapping[str, str]) -> Iterator[list[str]]:
    """The command lines of Python in a command, or one shell script deep."""
    words = unwrap(command, env)
    if is_python(words[0]):
        yield words
    for line in shell_commands(shell_text(words)):
        for index, word in enumerate(line):
            if binaries.which(word, env) and is_python((found := unwrap(line[index:], env))[0]):
                check_environment_survives(line[:index])
                yield found
                break


def may_start_java(command: Sequence[str], env: Mapping[str, str]) -> bool:
    """The JDK's other tools, such as keytool, are JVMs too."""
    path = binaries.which(command[0], env)
    is_tool = bool(path and (path.resolve().parents[1] / "lib/libjli.so").exists())
    return is_tool or "java" in shell_text(command).lower()


@dataclass
class PythonCall:
    interpreter: str
    options: list[str]  # those that change sys.path
    deaf_option: str = ""  # one that makes it ignore PYTHONPATH or sitecustomize
    kind: str = ""  # "-c", "-m", or "" for a file
    argument: str = ""

    @classmethod
    def of(cls, command: Sequence[str]) -> "PythonCall":
        call = cls(command[0], [])
        words = iter(command[1:])
        for word in words:
            if word in ("-", "--") or not word.startswith("-"):
                call.argument = next(words, "") if word == "--" else word
                break
            if word == "--check-hash-based-pycs":
                next(words, "")
            for index, letter in enumerate("" if word.startswith("--") else word[1:], 2):
                if letter in "ISE":
                    call.deaf_option = letter
                elif letter in "sP":
                    call.options.append(f"-{letter}")
                elif letter in "cmWX":
                    value = word[index:] or next(words, "")
                    if letter in "cm":
                        call.kind, call.argument = f"-{letter}", value
                        return call
                    break
        return call
