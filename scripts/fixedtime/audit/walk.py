# SPDX-License-Identifier: MIT
"""Carries states along every path of a function and its callees.

Paths merge where they meet. A loop is first run round by round, which keeps
its indexes exact. If it outlasts the effort allowed, its state is widened
until a further round changes nothing, which covers any number of rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NamedTuple

from fixedtime.audit import library, scalar, sums, values, vector
from fixedtime.audit.conditions import FLAGS_READ, OPPOSITE, Comparison
from fixedtime.audit.decode import EXTERNAL, UNREADABLE, Decoder, Instruction
from fixedtime.audit.graph import DEAD_ENDS, Graph, Loop
from fixedtime.audit.machine import CannotFollow, Machine
from fixedtime.audit.state import RCX, RETURN_ADDRESS, State
from fixedtime.audit.values import IMAGE, Value

DEEPEST_CALL = 48
RETURNED = -1  # in place of a block's address


class OutOfSteps(Exception):
    """The walk was cut short, so its findings are incomplete."""


class Effort(NamedTuple):
    """How long to run one loop round by round."""

    steps: int
    open_rounds: int  # those after which it may or may not go on


@dataclass
class Activation:
    """One call in progress."""

    graph: Graph
    stack_pointer: int
    return_address: Value
    waiting: dict[int, State] = field(default_factory=dict)
    last_sent: dict[int, int] = field(default_factory=dict)  # the step, for each address
    compared: dict[int, Comparison] = field(default_factory=dict)  # the last, for each block


class Walker:
    def __init__(
        self, decoder: Decoder, effort: Effort, most_steps: int, progress: Callable[[int], None]
    ) -> None:
        self.decoder, self.effort, self.most_steps = decoder, effort, most_steps
        self.progress = progress
        self.steps = self.depth = 0
        self.lacked_steps = self.lacked_rounds = False
        self.visited: set[int] = set()
        self.library_calls: set[str] = set()
        self._graphs: dict[int, Graph] = {}
        self._effects: dict[int, scalar.Effect] = {}

    def walk(self, entry: int, state: State) -> None:
        self.cpu = Machine(state, self.decoder.at(entry))
        self._call(entry, values.pointer(IMAGE, RETURNED))

    def _call(self, entry: int, return_address: Value) -> State | None:
        word = scalar.push(self.cpu, return_address)
        self.cpu.state.saved[word] = RETURN_ADDRESS
        return self._enter(entry, 8 * word, return_address)

    def _enter(self, entry: int, stack_pointer: int, return_address: Value) -> State | None:
        """The state after the function has returned, if it can."""
        if self.depth == DEEPEST_CALL:
            self.cpu.note(f"calls and indirect jumps nest over {DEEPEST_CALL} deep")
            raise OutOfSteps
        if entry not in self._graphs:
            self._graphs[entry] = Graph(self.decoder, entry)
        call = Activation(self._graphs[entry], stack_pointer, return_address)
        call.waiting[entry] = self.cpu.state
        self.depth += 1
        self._visit(call, call.graph.order)
        self.depth -= 1
        return call.waiting.get(RETURNED)

    def _visit(self, call: Activation, order: list[int | Loop]) -> None:
        for item in order:
            if isinstance(item, Loop):
                self._visit_loop(call, item)
            elif item in call.waiting:
                self._run_block(call, item)

    def _visit_loop(self, call: Activation, loop: Loop) -> None:
        exits = {to for block in loop.blocks for to in call.graph.edges[block]} - loop.blocks
        first_step, open_ended, settled = self.steps, 0, None
        widen = None
        for rounds in count():
            round_start = self.steps
            self._visit(call, [loop.head, *loop.body])
            if (again := call.waiting.get(loop.head)) is None:
                return
            open_ended += any(call.last_sent.get(to, 0) > round_start for to in exits)
            if settled is not None:
                widen = widen or partial(values.widen, likely=self._limits(call, loop))
                widened = settled.copy()
                widened.absorb(again, widen)
                if widened == settled:
                    del call.waiting[loop.head]
                    return
                settled, call.waiting[loop.head] = widened, widened.copy()
            elif open_ended > self.effort.open_rounds:
                self.lacked_rounds, settled = True, again.copy()
            elif rounds and self.steps - first_step > self.effort.steps:
                self.lacked_steps, settled = True, again.copy()

    @staticmethod
    def _limits(call: Activation, loop: Loop) -> set[int]:
        """Where the tests that leave the loop suggest that its counters stop."""
        tests = [
            call.compared[block]
            for block in loop.blocks & call.compared.keys()
            if not loop.blocks.issuperset(call.graph.edges[block])
        ]
        return {max(test.a.high, test.b.high) - less for test in tests for less in (0, 1)}

    def _send(self, call: Activation, address: int, state: State | None) -> None:
        if state is None:
            return
        call.last_sent[address] = self.steps
        if address in call.waiting:
            call.waiting[address].absorb(state, values.join)
        else:
            call.waiting[address] = state

    def _run_block(self, call: Activation, address: int) -> None:
        block, cpu = call.graph.blocks[address], self.cpu
        self.steps += len(block)
        self.progress(self.steps)
        if self.steps > self.most_steps:
            cpu.note(f"the audit stopped here after {self.most_steps:,} steps; raise --steps")
            raise OutOfSteps
        cpu.enter_block(call.waiting.pop(address))
        try:
            for instruction in block[:-1]:
                self._execute(instruction)
            if cpu.comparison:
                call.compared[address] = cpu.comparison
            self._transfer(call, block[-1])
        except CannotFollow as reason:
            cpu.note(str(reason))

    def _execute(self, instruction: Instruction) -> None:
        self.cpu.instruction = instruction
        if not (effect := self._effects.get(instruction.address)):
            effect = vector.effect_of(instruction) or scalar.EFFECTS.get(instruction.mnemonic)
            if not effect:
                raise CannotFollow("the audit does not know this instruction")
            self._effects[instruction.address] = effect
            self.visited.add(instruction.address)
        exact = sums.result_of(self.cpu, instruction)
        effect(self.cpu, *instruction.operands)
        if exact:
            sums.apply(self.cpu, instruction, exact)

    def _transfer(self, call: Activation, last: Instruction) -> None:
        cpu, mnemonic = self.cpu, last.mnemonic
        if mnemonic == EXTERNAL:
            if last.text not in library.NEVER_RETURN:
                library.call(cpu, last.text)
                self.library_calls.add(last.text)
                self._return(call)
            return
        cpu.instruction = last
        self.visited.add(last.address)
        if mnemonic == "ret" and not last.operands:
            self._return(call)
        elif mnemonic == "call":
            target = self._target(last)
            cpu.callers.append(last)
            try:
                self._send(call, last.end, self._call(target, values.pointer(IMAGE, last.end)))
            finally:
                cpu.callers.pop()
        elif mnemonic == "jmp" and last.target is None:
            state = self._enter(self._target(last), call.stack_pointer, call.return_address)
            self._send(call, RETURNED, state)
        elif mnemonic.startswith("j"):
            self._branch(call, last)
        elif mnemonic in ("ret", UNREADABLE) or mnemonic not in DEAD_ENDS:
            self._execute(last)
            self._send(call, last.end, cpu.state)

    def _target(self, jump: Instruction) -> int:
        target = self.cpu.read(jump.operands[0])
        self.cpu.require_public(target.taint, "the target of a jump or call")
        if target.anchor != IMAGE or target.low != target.high:
            raise CannotFollow("the target of this jump or call is unknown")
        return target.low

    def _return(self, call: Activation) -> None:
        balanced = self.cpu.stack_pointer() == call.stack_pointer
        target = scalar.pop(self.cpu)
        self.cpu.require_public(target.taint, "the return address")
        if not balanced or target != call.return_address:
            raise CannotFollow("this does not return to the caller")
        self._send(call, RETURNED, self.cpu.state)

    def _branch(self, call: Activation, jump: Instruction) -> None:
        cpu, code, target = self.cpu, jump.mnemonic[1:], self._target(jump)
        if code == "mp":
            return self._send(call, target, cpu.state)
        if code not in FLAGS_READ:  # jrcxz
            cpu.require_public(cpu.state.registers[RCX].taint, "a branch")
            self._send(call, target, cpu.state.copy())
            return self._send(call, jump.end, cpu.state)
        cpu.require_public(cpu.taint_of(code), "a branch")
        sides = [
            side for side in ((code, target), (OPPOSITE[code], jump.end)) if cpu.may_hold(side[0])
        ]
        states = [cpu.state, *(cpu.state.copy() for _ in sides[1:])]
        for (condition, address), state in zip(sides, states, strict=True):
            self._send(call, address, cpu.assume(condition, state) if len(sides) > 1 else state)
