# SPDX-License-Identifier: MIT
"""A function's basic blocks, and the order in which to visit them."""

from collections import Counter
from dataclasses import dataclass

from fixedtime.audit.decode import EXTERNAL, UNREADABLE, Decoder, Instruction

DEAD_ENDS = {"ret", "ud2", "hlt", "int3", EXTERNAL, UNREADABLE}


@dataclass
class Loop:
    head: int
    body: "list[int | Loop]"
    blocks: set[int]


def successors(instruction: Instruction) -> list[int]:
    """A tail call counts as a jump; an indirect jump leads nowhere."""
    if instruction.mnemonic in DEAD_ENDS:
        return []
    if not instruction.mnemonic.startswith("j"):
        return [instruction.end]
    taken = [] if instruction.target is None else [instruction.target]
    return taken if instruction.mnemonic == "jmp" else [*taken, instruction.end]


class Graph:
    def __init__(self, decoder: Decoder, entry: int) -> None:
        ways_in, pending = Counter([entry]), [entry]
        while pending:
            for address in successors(decoder.at(pending.pop())):
                if address not in ways_in:
                    pending.append(address)
                ways_in[address] += 1

        self.blocks: dict[int, list[Instruction]] = {}
        self.edges: dict[int, list[int]] = {}
        pending = [entry]
        while pending:
            if (start := pending.pop()) in self.blocks:
                continue
            block = self.blocks[start] = [decoder.at(start)]
            while not _ends_block(block[-1]) and ways_in[block[-1].end] == 1:
                block.append(decoder.at(block[-1].end))
            self.edges[start] = successors(block[-1])
            pending += self.edges[start]
        self.order = self._order([entry], set(self.blocks))

    def _order(self, roots: list[int], blocks: set[int]) -> list[int | Loop]:
        """Every edge goes forward, or to the head of an enclosing loop (Kosaraju, recursively)."""
        finished = _postorder(roots, self.edges, blocks.copy())
        backward: dict[int, list[int]] = {block: [] for block in self.blocks}
        for block in finished:
            for successor in self.edges[block]:
                backward[successor].append(block)

        order: list[int | Loop] = []
        left = set(finished)
        for head in reversed(finished):
            if head in left:
                cycle = set(_postorder([head], backward, left))
                if len(cycle) == 1 and head not in self.edges[head]:
                    order.append(head)
                else:
                    order.append(Loop(head, self._order(self.edges[head], cycle - {head}), cycle))
        return order


def _ends_block(instruction: Instruction) -> bool:
    mnemonic = instruction.mnemonic
    return mnemonic in DEAD_ENDS or mnemonic == "call" or mnemonic.startswith("j")


def _postorder(roots: list[int], edges: dict[int, list[int]], unvisited: set[int]) -> list[int]:
    """Visits what `roots` reach within `unvisited`, and removes it from there."""
    finished = []
    path = [(-1, iter(roots))]
    while path:
        following = next((block for block in path[-1][1] if block in unvisited), None)
        if following is None:
            finished.append(path.pop()[0])
        else:
            unvisited.remove(following)
            path.append((following, iter(edges[following])))
    return finished[:-1]
