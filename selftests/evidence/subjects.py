# SPDX-License-Identifier: MIT
"""The programs whose two classes are timed, each with the way in which it is protected."""

import dbm.ndbm
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PROGRAMS = BUILD / "selftests"
PYTHON = "/usr/bin/python3"
JAVA = ["/usr/lib/jvm/default-java/bin/java", "-XX:+UseSerialGC", "-cp"]
PAM_MODULE = "/lib/x86_64-linux-gnu/security/pam_userdb.so"


@dataclass(frozen=True)
class Subject:
    """A command prints timings of both classes. Its last argument will be their number."""

    way: str
    command: Callable[[bool, Path], Sequence[object]]  # whether protected, and a scratch folder
    hook: str = ""  # if none, the program opens the policy's [subject] itself


def api(kind: str, first: int, second: int) -> Subject:
    works = PROGRAMS / "leakage-works"
    return Subject(
        "API", lambda on, _: [works, "padded" if on else "directly", kind, first, second]
    )


def hook(kind: str, first: int, second: int) -> Subject:
    command = [PROGRAMS / "leakage-works", "directly", kind, first, second]
    return Subject("hook", lambda *_: command, "leakage-works:subject")


def python(first_ns: int, second_ns: int, way: str = "decorator") -> Subject:
    script = [PYTHON, "-B", ROOT / "selftests/evidence/work.py"]
    name = "Python" if way == "decorator" else f"Python's `{way}`"
    return Subject(name, lambda on, _: [*script, way if on else "none", first_ns, second_ns])


def java(first_ns: int, second_ns: int) -> Subject:
    program = [*JAVA, f"{PROGRAMS}/evidence.jar:{BUILD}/share/java/fixedtime.jar", "Work"]
    return Subject(
        "Java", lambda on, _: [*program, "padded" if on else "none", first_ns, second_ns]
    )


def gmp() -> Subject:
    return Subject("hook", lambda *_: [BUILD / "examples/powm"], "libgmp.so.10:__gmpz_powm")


def ecdsa() -> Subject:
    command = [PYTHON, "-B", ROOT / "selftests/bindings/sign_ecdsa.py"]
    return Subject("hook", lambda *_: command, "python:ecdsa.keys:SigningKey.sign_digest")


def bouncy_castle() -> Subject:
    command = [*JAVA, f"{PROGRAMS}/bindings.jar:/usr/share/java/bcprov.jar", "KeyExchange"]
    return Subject("hook", lambda *_: command, "java:KeyExchange#unwrap")


def pam(library: str, function: str) -> Subject:
    """Two known users, whose hashes are SHA-512 crypt and the far cheaper MD5 crypt."""

    def command(_: bool, folder: Path) -> Sequence[object]:
        with dbm.ndbm.open(str(folder / "users"), "n") as users:
            for user, scheme in ("a", "-6"), ("b", "-1"):
                hashing = ["openssl", "passwd", scheme, "-salt", "evidence", "the password"]
                users[user] = subprocess.check_output(hashing).strip()
        line = f"auth required {PAM_MODULE} db={folder}/users crypt=crypt\n"
        (folder / "evidence").write_text(line)
        return [PROGRAMS / "leakage-pam", folder]

    return Subject(f"hook on `{function}`", command, f"{library}:{function}")
