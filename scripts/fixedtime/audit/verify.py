# SPDX-License-Identifier: MIT
"""Sets up a function's arguments, walks it with rising effort, and gives the verdict."""

import contextlib
import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass

from fixedtime.audit import values
from fixedtime.audit.decode import Decoder
from fixedtime.audit.image import VARIABLE, Image
from fixedtime.audit.machine import Finding
from fixedtime.audit.memory import Initial, Region
from fixedtime.audit.state import ARGUMENT_REGISTERS, RSP, State
from fixedtime.audit.values import HEAP, IMAGE, MAX, MIN, OF_TAINT, SECRET, STACK, Value
from fixedtime.audit.walk import Effort, OutOfSteps, Walker
from fixedtime.errors import UserError

MOST_ARGUMENTS = 16
ARGUMENTS = range(1, MOST_ARGUMENTS + 1)
LOOP_STEPS = (300, 6_000, 150_000)
MOST_OPEN_ROUNDS = 260
DEFAULT_STEPS = 3_000_000

PASS, LEAK, INCONCLUSIVE = "verified constant trace", "leak", "inconclusive"


@dataclass(frozen=True)
class Secret:
    argument: int
    extent: tuple[int, int] | None  # of the bytes that it points to; None for the value itself

    @staticmethod
    def parse(text: str) -> "Secret":
        match = re.fullmatch(r"arg([0-9]+)|\*arg([0-9]+)(?:\[([0-9]+):([0-9]+)\])?", text)
        if not match or not 1 <= int(match[1] or match[2]) <= MOST_ARGUMENTS:
            raise UserError(
                f"--secret \"{text}\" names no argument; write argN for a value or '*argN' for "
                f"what it points to, with N from 1 to {MOST_ARGUMENTS}"
            )
        if match[1]:
            return Secret(int(match[1]), None)
        start, end = (int(match[3]), int(match[4])) if match[3] else (MIN, MAX)
        if start >= end:
            raise UserError(f'--secret "{text}" holds no bytes; write [START:END], END excluded')
        return Secret(int(match[2]), (start, end))


@dataclass(frozen=True)
class Report:
    findings: list[Finding]  # leaks first
    instructions: int
    library_calls: list[str]

    @property
    def verdict(self) -> str:
        if not self.findings:
            return PASS
        return LEAK if self.findings[0].is_leak else INCONCLUSIVE


def find_function(image: Image, name: str) -> int:
    addresses = image.functions.get(name, set())
    if name in image.indirect_functions:
        raise UserError(f"{name} is chosen at load time; audit each of its implementations")
    if len(addresses) > 1:
        raise UserError(
            f"{image.path} has {len(addresses)} functions named {name}; "
            "audit the object file that defines yours"
        )
    if not addresses:
        similar = [other for other in image.functions if name in other][:3]
        similar = similar or difflib.get_close_matches(name, list(image.functions))
        mend = f"did you mean {' or '.join(similar)}?" if similar else "see nm for those it has"
        raise UserError(f'{image.path} does not define a function "{name}"; {mend}')
    return min(addresses)


def _holding(pointers: Value) -> Initial:
    """Public contents, of which any eight bytes may be one of `pointers`."""
    return lambda start, end: pointers if end - start >= 8 else values.UNKNOWN


def _entry_state(image: Image, secrets: list[Secret], pointers: set[int]) -> State:
    """`pointers`: the arguments that are known not to be integers."""
    state = State(
        {
            STACK: Region(_holding(values.UNKNOWN)),
            IMAGE: Region(image.initial),
            HEAP: Region(_holding(VARIABLE)),
        }
    )
    state.registers[RSP] = values.pointer(STACK)
    for number in ARGUMENTS:
        name, beyond = (
            f"pointer{number}" if number in pointers else f"arg{number}",
            f"arg{number}->",
        )
        contents = _holding(values.blend([values.pointer(beyond)]))
        state.at_entry |= {name: Region(contents), beyond: Region(contents)}
        value = values.pointer(name)
        for secret in secrets:
            if secret.argument == number and secret.extent:
                state.at_entry[name].smear(*secret.extent, OF_TAINT[SECRET])
            elif secret.argument == number:
                value = OF_TAINT[SECRET]
        if (on_stack := number - 1 - len(ARGUMENT_REGISTERS)) >= 0:
            state.at_entry[STACK].write(8 * on_stack, 8, value)
        else:
            state.registers[ARGUMENT_REGISTERS[number - 1]] = value
    return state


def verify(
    image: Image,
    function: str,
    secrets: list[Secret],
    most_steps: int = DEFAULT_STEPS,
    progress: Callable[[int], None] = lambda steps: None,
) -> Report:
    """Each walk is sound by itself. A later one is only more precise."""
    entry, decoder = find_function(image, function), Decoder(image)
    pointers = {secret.argument for secret in secrets if secret.extent}

    def walk(effort: Effort, limit: int = most_steps) -> tuple[Walker, Report]:
        walker = Walker(decoder, effort, limit, progress)
        with contextlib.suppress(OutOfSteps):
            walker.walk(entry, _entry_state(image, secrets, pointers))
        findings = sorted(walker.cpu.findings.values(), key=lambda finding: not finding.is_leak)
        learned = {n for n in ARGUMENTS if f"arg{n}" in walker.cpu.dereferenced}
        pointers.update(learned)
        if findings and learned and walker.steps <= limit:
            return walk(effort, limit)
        return walker, Report(findings, len(walker.visited), sorted(walker.library_calls))

    best = None
    for steps in LOOP_STEPS:
        walker, report = walk(Effort(steps, 1))
        if walker.steps > most_steps or report.verdict == PASS:
            return best if best and report.findings else report
        # A long run of an open-ended loop may overrun a buffer that the real one never
        # would, so it can clear a function but not accuse it.
        if walker.lacked_rounds and steps != LOOP_STEPS[0]:
            patient, cleared = walk(Effort(steps, MOST_OPEN_ROUNDS), most_steps // 5)
            if cleared.verdict == PASS:
                return cleared
            walker.lacked_steps |= patient.lacked_steps
        is_settled = best is not None and report.verdict == LEAK
        if is_settled or not (walker.lacked_steps or (walker.lacked_rounds and best is None)):
            break
        best = report
    return report
