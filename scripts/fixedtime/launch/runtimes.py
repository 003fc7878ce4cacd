# SPDX-License-Identifier: MIT
"""Arranges python: and java: hooks, which code inside the interpreter or the JVM places."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.launch import binaries, runtime_commands
from fixedtime.launch.preflight import DRY_RUN_SECONDS
from fixedtime.policy import Section

PREFIXES = ("python:", "java:")
LATE = "FIXEDTIME_LATE_HOOKS"

PACKAGE = Path(__file__).resolve().parents[1]
NAME = r"(?!\d)[\w$]+"
DOTTED = rf"{NAME}(\.{NAME})*"
SYNTAX = {
    "python": (rf"python:[^\s:]+:{DOTTED}", "python:MODULE:QUALIFIED.NAME"),
    "java": (rf"java:{DOTTED}#{NAME}", "java:CLASS#METHOD, with the class's package"),
}
CHECK = "import sys; from fixedtime.inprocess import check; check.main(*sys.argv[1:])"

# One word of JAVA_TOOL_OPTIONS that an outer "fixedtime run" has added.
OWN_JAVA_OPTION = re.compile(
    r"""('[^']*|[^\s'"]*)(/fixedtime(-agent)?\.jar|/libfixedtime-jni\.so)(=late)?'?\s*"""
)


def hooks_by_runtime(policy: Path, sections: Iterable[Section]) -> dict[str, str]:
    """For each runtime in the policy, how a message about its first hook opens."""
    found: dict[str, str] = {}
    for section in sections:
        for setting in section.settings:
            if setting.key != "hook" or not setting.value.startswith(PREFIXES):
                continue
            runtime = setting.value.partition(":")[0]
            opening = f"{policy}:{setting.line}: cannot hook {setting.value}"
            pattern, form = SYNTAX[runtime]
            if not re.fullmatch(pattern, setting.value):
                raise UserError(f"{opening}: write {form}")
            for key in ("length", "skip"):
                if section.get(key):
                    raise UserError(f'{opening}: "{key}" is for native hooks only; remove it')
            found.setdefault(runtime, opening)
    return found


def dry_run(command: Sequence[str], env: Mapping[str, str]) -> None:
    try:
        result = subprocess.run(
            command, env=env, input=b"", capture_output=True, timeout=DRY_RUN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} hung while its hooks were tried") from None
    if result.returncode:
        message = native.decode(result.stderr or result.stdout).strip()
        if "fixedtime: " in message:
            raise UserError(message.rpartition("fixedtime: ")[2])
        raise UserError(f"{command[0]} does not start with hooks: {message or result.returncode}")


def python_variables(env: Mapping[str, str]) -> dict[str, str]:
    startup = str(PACKAGE / "startup")
    if ":" in startup:
        raise UserError(f'PYTHONPATH cannot name "{startup}"; install under a path with no colon')
    others = env["PYTHONPATH"].split(":") if env.get("PYTHONPATH") else []
    others = [entry for entry in others if not entry.endswith("/fixedtime/startup")]
    return {"PYTHONPATH": ":".join([startup, *others])}


def check_python(
    opening: str, command: Sequence[str], env: Mapping[str, str], need_budgets: bool
) -> None:
    """The hooks must fit one of the interpreters that the command starts, and none may opt out."""
    calls = list(map(runtime_commands.PythonCall.of, runtime_commands.pythons(command, env)))
    for call in calls:
        if call.deaf_option:
            raise UserError(
                f"{opening}: {call.interpreter} is started with -{call.deaf_option}, so it "
                "ignores the hooks; remove that option, or use the Python binding"
            )
    if not calls and not env.get(LATE):
        raise UserError(
            f"{opening}: {command[0]} is not Python and starts none by name; run the interpreter "
            f'directly, or set {LATE}=1 and look for pending hooks in "fixedtime status"'
        )
    flags = ["budgets"] * need_budgets + ["late"] * bool(env.get(LATE))
    failures = []
    for call in calls:
        try:
            dry_run(
                [call.interpreter, *call.options, "-c", CHECK, call.kind, call.argument, *flags],
                env,
            )
            return
        except UserError as error:
            failures.append(error)
    if failures:
        raise failures[-1]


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


def java_variables(env: Mapping[str, str], mode: str) -> dict[str, str]:
    """First in the list, so that a dry run ends before any other agent starts."""
    agent, binding = jar_path("fixedtime-agent.jar"), jar_path("fixedtime.jar")
    if re.search("[=:']", str(agent)):
        raise UserError(f"-javaagent cannot name {agent}; install under a path with no = : or '")
    options = [
        f"-javaagent:{agent}" + (f"={mode}" if mode else ""),
        f"-Xbootclasspath/a:{binding}",
        f"-Dfixedtime.library={native.library_path('libfixedtime-jni.so')}",
    ]
    others = OWN_JAVA_OPTION.sub("", env.get("JAVA_TOOL_OPTIONS", ""))
    return {"JAVA_TOOL_OPTIONS": f"{shlex.join(options)} {others}".strip()}


def check_java(
    opening: str, command: Sequence[str], env: Mapping[str, str], need_budgets: bool
) -> None:
    """No option turns the agent off, so behind a script it is left to make its own checks."""
    command = runtime_commands.unwrap(command, env)
    if os.path.basename(command[0]) == "java":
        mode = ["check"] + ["no-budgets"] * (not need_budgets) + ["late"] * bool(env.get(LATE))
        dry_run(command, {**env, **java_variables(env, ",".join(mode))})
    elif not env.get(LATE) and not runtime_commands.may_start_java(command, env):
        raise UserError(
            f"{opening}: {command[0]} is not Java and starts none by name; run java directly, "
            f'or set {LATE}=1 and look for pending hooks in "fixedtime status"'
        )


def arrange(
    policy: Path,
    sections: Iterable[Section],
    command: Sequence[str],
    env: Mapping[str, str],
    need_budgets: bool,
) -> dict[str, str]:
    """The variables to set. Raises UserError unless every such hook can be placed."""
    runtimes = hooks_by_runtime(policy, sections)
    if not runtimes:
        return {}
    binaries.check_unprivileged(binaries.program_of(command, env))
    variables = {"FIXEDTIME_RUNTIMES": ",".join(runtimes)}
    if "python" in runtimes:
        variables |= python_variables(env)
        check_python(runtimes["python"], command, {**env, **variables}, need_budgets)
    if "java" in runtimes:
        check_java(runtimes["java"], command, {**env, **variables}, need_budgets)
        variables |= java_variables(env, "late" if env.get(LATE) else "")
    return variables
