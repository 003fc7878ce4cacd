# SPDX-License-Identifier: MIT
"""Tells the helper where the code behind python: and java: hooks is, and tries those hooks.

lib/preload/runtimes.c starts them, in whichever process turns out to be the runtime.
"""

import re
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.launch.preflight import DRY_RUN_SECONDS
from fixedtime.policy import Section

PREFIXES = ("python:", "java:")
PACKAGE = Path(__file__).resolve().parents[1]
PROGRAMS = {"python": r"python[\d.]*[dt]?(-dbg)?", "java": "java"}
WAYS_ON = re.compile("exec|spawn|system|popen|wordexp|syscall|dlm?open")
PASSED = b"fixedtime: the hooks can be placed\n"


def jar_path(filename: str) -> Path:
    def folders() -> Iterator[Path]:
        yield PACKAGE / "lib"
        yield PACKAGE.parent.parent / "build/share/java"
        yield from (prefix / "share/java" for prefix in PACKAGE.parents[3:4])
        yield Path("/usr/share/java")

    for folder in folders():
        if (folder / filename).exists():
            return folder / filename
    raise UserError(
        f"java: hooks need {filename}; install libfixedtime-java, or default-jdk-headless "
        "and libbyte-buddy-java and then build again"
    )


def java_files() -> str:
    jars = [jar_path("fixedtime-agent.jar"), jar_path("fixedtime.jar")]
    files = [str(path) for path in [*jars, native.library_path("libfixedtime-jni.so")]]
    if re.search("[=:]", "".join(files)):
        raise UserError(f"-javaagent cannot name {files[0]}; install under a path with no = or :")
    return ":".join(files)


def variables(sections: Iterable[Section]) -> dict[str, str]:
    """What the helper needs beside the policy. Executes nothing."""
    hooks = [hook for section in sections for hook in section.hooks if hook.startswith(PREFIXES)]
    runtimes = dict.fromkeys(hook.partition(":")[0] for hook in hooks)
    return {"FIXEDTIME_RUNTIMES": ",".join(runtimes), **files(runtimes)} if runtimes else {}


def files(runtimes: Collection[str]) -> dict[str, str]:
    result = {}
    if "python" in runtimes:
        result["FIXEDTIME_PYTHON"] = str(PACKAGE / "startup")
    if "java" in runtimes:
        result["FIXEDTIME_JAVA"] = java_files()
    return result


def is_dead_end(program: Path) -> bool:
    """Whether it uses libc alone, and no call of it that could load or start other code."""
    from elftools.elf.elffile import ELFFile

    with program.open("rb") as stream:
        elf = ELFFile(stream)
        tags = [tag for each in elf.iter_segments("PT_DYNAMIC") for tag in each.iter_tags()]
        if [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"] != ["libc.so.6"]:
            return False
        names = [s.name for each in elf.iter_sections("SHT_DYNSYM") for s in each.iter_symbols()]
    return bool(names) and not any(map(WAYS_ON.search, names))


def check(
    program: Path, command: Sequence[str], env: Mapping[str, str], need_budgets: bool
) -> None:
    """A dry run, if `program`, the file that `command` executes, is itself a hooked runtime.

    It must be known to load the helper, which then ends it before any code of the command's.
    Behind a script or a wrapper, the real run makes the checks.
    """
    runtimes = list(filter(None, env.get("FIXEDTIME_RUNTIMES", "").split(",")))
    if not any(re.fullmatch(PROGRAMS[each], program.resolve().name) for each in runtimes):
        if runtimes and not env.get("FIXEDTIME_LATE_HOOKS") and is_dead_end(program):
            raise UserError(
                f"{command[0]} is not {runtimes[0].title()} and cannot start it, so the policy's "
                f"{runtimes[0]}: hooks would protect nothing; check the command"
            )
        return
    env = {**env, "FIXEDTIME_RUNTIME_CHECK": "check" if need_budgets else "check,no-budgets"}
    if "JAVA_TOOL_OPTIONS" in env:
        # The agents in it would start ahead of ours, and those of the other variable do not.
        env["_JAVA_OPTIONS"] = f"{env.pop('JAVA_TOOL_OPTIONS')} {env.get('_JAVA_OPTIONS', '')}"
    try:
        result = subprocess.run(
            command, env=env, input=b"", capture_output=True, timeout=DRY_RUN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} hung while its hooks were tried") from None
    if result.returncode or PASSED not in result.stdout:
        message = native.decode(result.stderr or result.stdout).strip()
        if "fixedtime: " in message:
            raise UserError(message.rpartition("fixedtime: ")[2])
        raise UserError(f"{command[0]} does not start with hooks: {message or result.returncode}")
