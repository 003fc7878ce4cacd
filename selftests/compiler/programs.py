# SPDX-License-Identifier: MIT
"""Writes seeded random C functions, free of undefined behaviour, for the conversion to chew on."""

import random
import re

PRELUDE = """#include <fixedtime.h>
#include <string.h>
#ifndef FIXEDTIME_PLUGIN
#undef FIXED_TIME_CONSTANT_TRACE
#define FIXED_TIME_CONSTANT_TRACE
#endif
static const uint8_t bytes[64] = { %s };
static const uint32_t words[3][7] = { %s };
static uint32_t helper(uint32_t x, uint32_t *p)
{ if (x & 2) return x >> 1; *p += x; return x < 99 ? 1 : *p; }
"""
FUNCTION = """FIXED_TIME_CONSTANT_TRACE uint32_t %s(FIXED_TIME_SECRET const uint8_t *key,
        FIXED_TIME_SECRET uint32_t secret, uint32_t open, uint32_t *out)
{
uint32_t a = secret, b = key[0], c = open, d = 7;
uint16_t local[8] = { 1, 2, 3 };
%s
done:
out[8] = a; out[9] = b; out[10] = c; out[11] = d;
memcpy(out + 12, local, sizeof(local));
return a ^ b;
}
"""
# A jump whose condition is a constant. The block around it may lie outside its loop.
ALWAYS_LEAVES = re.compile(r"^if \(\du & \d\) (break|goto|return)", re.MULTILINE)


def after_loop(code):
    """A counter is secret once a secret ends its loop, so it may index only a sized array."""
    return code.replace("key[i", "bytes[i")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def one_of(self, *forms):
        return self.random.choice(forms)()

    def pick(self, *words):
        return self.random.choice(words)

    def public(self):
        return self.pick("open", f"{self.random.randrange(9)}u", *self.counters, *self.counters)

    def value(self, depth=2):
        if not depth or self.random.random() < 0.25:
            return self.pick("a", "b", "c", "d", self.public(), f"key[{self.public()} & 15]")

        def inner():
            return f"(uint32_t){self.value(depth - 1)}"

        return self.one_of(
            lambda: f"({inner()} {self.pick(*'+-*^|&')} {inner()})",
            lambda: f"({inner()} {self.pick(*'+-^')} {inner()})",
            lambda: f"({inner()} {self.pick('<<', '>>')} ({inner()} & 31))",
            lambda: f"({self.condition(depth - 1)} ? {inner()} : {inner()})",
            lambda: f"(({self.pick('uint32_t', 'int32_t')}){inner()} {self.pick(*'/%')} "
            f"{self.pick(1, 2, 3, 7, 26, 1000003)})",
            lambda: f"bytes[{inner()} & 63]",
            lambda: f"words[{inner()} % 3][{inner()} % 7]",
            lambda: f"local[{inner()} & 7]",
        )

    def condition(self, depth=1):
        forms = [
            lambda: f"({self.value(depth)} & {self.pick(1, 2, 4, 3)})",
            lambda: f"(({self.value(depth)} & 7u) {self.pick('<', '==', '>=')} {self.public()})",
            lambda: f"({self.public()} & {self.pick(1, 2)})",
        ]
        if depth:
            forms.append(
                lambda: f"({self.condition(0)} {self.pick('&&', '||')} {self.condition(0)})"
            )
        return self.one_of(*forms)

    def loop(self, depth):
        i, bound = f"i{len(self.counters)}", self.pick("2", "5", "(open & 3)")
        self.counters.append(i)
        early = self.pick("", f" && {self.condition(0)}")
        start, test = f"uint32_t {i} = 0", f"{i} < {bound}{early}"
        text = self.one_of(
            lambda: f"for ({start}; {test}; {i}++) {self.block(depth)}",
            lambda: f"{{ {start}; do {self.block(depth)} while (++{test}); }}",
        )
        self.counters.pop()
        return text

    def statement(self, depth):
        jumps = ["goto done;", f"return {after_loop(self.value(1))};"]
        jumps += ["break;", "continue;"] * 2 * bool(self.counters)
        forms = [
            lambda: f"{self.pick(*'abcd')} {self.pick('=', '+=', '^=')} {self.value()};",
            lambda: f"{self.pick(*'abcd')} += {self.value()};",
            lambda: f"out[{self.public()} & 7] += {self.value()};",
            lambda: f"local[{self.value(1)} & 7] = {self.value(1)};",
            lambda: f"a += helper({self.value(1)}, &{self.pick(*'bcd')});",
            lambda: f"if {self.condition()} {self.pick(*jumps)}",
            lambda: self.pick("memcpy(local + 1, key, 6);", "memset(local, b, open & 7);"),
        ]
        nested = [
            lambda: f"if {self.condition()} {self.block(depth - 1)}",
            lambda: f"if {self.condition()} {self.block(depth - 1)} else {self.block(depth - 1)}",
            lambda: self.loop(depth - 1),
            lambda: self.loop(depth - 1),
            lambda: f"switch ({self.value(1)} & 3) {{ case 0: {self.block(0)} "
            f"case 1: {self.block(depth - 1)} break; case 3: {self.block(0)} }}",
        ]
        return self.one_of(*(nested if depth and self.random.random() < 0.6 else forms))

    def block(self, depth):
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 3))]
        text = "{\n" + "\n".join(statements) + "\n}"
        return after_loop(text) if ALWAYS_LEAVES.search(text) else text


def source(seeds):
    """C code that defines the function fSEED for each seed."""
    numbers = random.Random(0)
    tables = (
        ", ".join(str(numbers.getrandbits(n)) for _ in range(k)) for n, k in ((8, 64), (31, 21))
    )
    bodies = {seed: Writer(seed) for seed in seeds}
    functions = (FUNCTION % (f"f{seed}", w.block(3) + w.block(1)) for seed, w in bodies.items())
    return PRELUDE % tuple(tables) + "".join(functions)
