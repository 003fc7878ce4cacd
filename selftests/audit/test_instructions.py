# SPDX-License-Identifier: MIT
"""The audit follows secrets through x86's corners. ESI is secret, as is what RDI points to."""

import itertools
import operator
import random

import pytest

from compiler.toolchain import audit
from fixedtime.audit import values
from fixedtime.audit.conditions import Comparison
from fixedtime.audit.verify import INCONCLUSIVE, LEAK, PASS
from harness.support import run

BRANCH = "jz 1f; nop; 1:"
ON_CARRY = "jc 1f; nop; 1:"
ON_EAX = f"test eax, eax; {BRANCH}"
ON_SLOT = f"mov eax, [rsp-8]; {ON_EAX}"
FILL = "xor eax, eax; 2: mov [rsp + rax - 16], sil; inc rax; cmp rax, rdx; jb 2b"
SHIFTED_STORE = "mov eax, 7; shr eax, cl; mov [rsp + rax - 16], sil"
OFFSET = "and esi, 15; lea r8, [rdx + 8*rsi]; mov rax, rsi; neg rax; lea r10, [rax + 16]"
SCAN = "2: mov r9, [r8 + 8*rax]; inc rax; cmp rax, r10; jne 2b"
ON_XMM0 = f"ptest xmm0, xmm0; {BRANCH}"

CASES = [
    (LEAK, f"mov eax, esi; mov al, 0; {ON_EAX}"),
    (PASS, f"mov eax, esi; mov al, dl; test al, al; {BRANCH}"),
    (LEAK, f"xor eax, eax; mov ah, [rdi]; mov al, 1; {ON_EAX}"),
    (LEAK, f"xor eax, eax; mov ax, si; mov ah, 0; {ON_EAX}"),
    (LEAK, f"mov rax, [rdi]; mov ax, 0; mov ah, 1; {ON_EAX}"),
    (PASS, f"mov eax, esi; xor eax, eax; {ON_EAX}"),
    (LEAK, f"cmp esi, 1; inc edx; {ON_CARRY}"),
    (PASS, f"cmp esi, 1; inc edx; {BRANCH}"),
    (LEAK, f"cmp esi, 1; shl edx, cl; {BRANCH}"),
    (LEAK, f"cmp esi, 1; rol edx, 3; {BRANCH}"),
    (LEAK, f"cmp esi, 1; bt edx, 3; {BRANCH}"),
    (LEAK, f"cmp esi, 1; sbb eax, eax; {ON_EAX}"),
    (LEAK, f"cmp esi, 1; rcl eax, 1; {ON_EAX}"),
    (LEAK, f"cmp esi, 1; adcx eax, edx; {ON_EAX}"),
    (LEAK, f"cmp esi, 1; cmovb eax, edx; {ON_EAX}"),
    (PASS, "cmp esi, 1; cmovb eax, [rdx]"),
    (LEAK, f"mov ecx, esi; shl dword ptr [rdx], cl; mov eax, [rdx]; {ON_EAX}"),
    (LEAK, f"mov ecx, esi; shld [rdx], eax, cl; mov eax, [rdx]; {ON_EAX}"),
    (LEAK, f"mov eax, esi; bsf eax, edx; {ON_EAX}"),
    (LEAK, f"mov eax, esi; mul ecx; mov eax, edx; {ON_EAX}"),
    (LEAK, f"mov edx, esi; mulx eax, ecx, ecx; {ON_EAX}"),
    (LEAK, f"mov eax, esi; cdq; xchg eax, edx; {ON_EAX}"),
    (LEAK, "mov edx, esi; div ecx"),
    (LEAK, "pext eax, edx, esi"),
    (LEAK, "bt [rdx], esi"),
    (LEAK, "prefetcht0 [rdx + rsi]"),
    (LEAK, "mov ecx, esi; mov rdi, rdx; rep stosb"),
    (LEAK, "mov ecx, esi; jrcxz 1f; nop; 1:"),
    (LEAK, "jmp rsi"),
    (LEAK, "mov [rsp], rsi"),
    (LEAK, "test esi, esi; jz 1f; ud2; 1:"),
    (LEAK, f"mov rsi, rdi; lea rdi, [rsp-32]; mov ecx, 2; rep movsq; mov eax, [rsp-20]; {ON_EAX}"),
    (LEAK, f"mov qword ptr [rsp-8], 0; mov [rsp-9], si; mov eax, [rsp-8]; {ON_EAX}"),
    (PASS, f"mov [rsp-8], esi; mov [rsp-4], edx; mov eax, [rsp-4]; {ON_EAX}"),
    (LEAK, f"push rsi; pop rax; {ON_EAX}"),
    (LEAK, f"mov rax, rdi; sub rax, rdx; mov eax, [rdx + rax]; {ON_EAX}"),
    (LEAK, f"mov rax, rdx; test ecx, ecx; cmovz rax, rdi; mov eax, [rax]; {ON_EAX}"),
    (LEAK, f"mov [rdx], rdi; mov rax, [rdx]; mov eax, [rax]; {ON_EAX}"),
    (LEAK, f"movq xmm1, rdi; paddq xmm1, xmm2; movq rax, xmm1; mov eax, [rax]; {ON_EAX}"),
    (LEAK, f"mov eax, edi; shr rdi, 32; shl rdi, 32; or rax, rdi; mov eax, [rax + rdx]; {ON_EAX}"),
    (LEAK, f"vmovdqu ymm0, [rdi]; pxor xmm0, xmm0; vptest ymm0, ymm0; {BRANCH}"),
    (PASS, f"vmovdqu ymm0, [rdi]; vpxor xmm0, xmm0, xmm0; vptest ymm0, ymm0; {BRANCH}"),
    (LEAK, f"movdqu xmm0, [rdi]; movss xmm0, xmm1; {ON_XMM0}"),
    (LEAK, f"movdqu xmm0, [rdi]; movlps xmm0, [rdx]; {ON_XMM0}"),
    (LEAK, f"movdqu xmm0, [rdi]; pinsrq xmm0, rdx, 0; {ON_XMM0}"),
    (LEAK, f"movd xmm0, esi; pblendvb xmm1, xmm2; movdqa xmm0, xmm1; {ON_XMM0}"),
    (LEAK, f"mov [rsp-4], esi; pxor xmm0, xmm0; por xmm0, [rsp-16]; {ON_XMM0}"),
    (LEAK, f"mov [rsp-4], esi; vpmovzxbw ymm0, [rsp-16]; {ON_XMM0}"),
    (LEAK, f"movdqu xmm1, [rdi]; pextrw [rsp-8], xmm1, 5; mov eax, [rsp-8]; {ON_EAX}"),
    (PASS, "movdqu xmm0, [rdi]; aesenc xmm0, xmm0; pclmulqdq xmm0, xmm0, 0; movdqu [rdx], xmm0"),
    (LEAK, "vmovdqu ymm1, [rdi]; vpgatherdd ymm0, [rdx + 4*ymm1], ymm2"),
    (LEAK, "vmovdqu ymm1, [rdi]; vpmaskmovd [rdx], ymm1, ymm2"),
    (PASS, f"and edx, 7; {FILL}; {ON_SLOT}"),
    (LEAK, f"and edx, 15; {FILL}; {ON_SLOT}"),
    (PASS, f"mov ecx, edx; {SHIFTED_STORE}; {ON_SLOT}"),
    (LEAK, f"mov ecx, edx; {SHIFTED_STORE}; mov al, [rsp-9]; test al, al; {BRANCH}"),
    (LEAK, f"mov ecx, esi; {SHIFTED_STORE}"),
    (PASS, f"{OFFSET}; {SCAN}"),
    (PASS, f"{OFFSET}; lea r10, [rax + rcx]; {SCAN}"),
    (PASS, "mov eax, esi; neg eax; lea ecx, [rax + 16]; 2: inc eax; cmp eax, ecx; jne 2b"),
    (LEAK, f"{OFFSET}; cmp rax, r10; {ON_CARRY}"),
    (LEAK, f"{OFFSET}; cmp rax, r10; jl 1f; nop; 1:"),
    (LEAK, f"{OFFSET}; mov r9, [r8 + 4*rax]"),
    (LEAK, f"{OFFSET}; mov eax, eax; mov r9, [r8 + 8*rax]"),
    (LEAK, f"{OFFSET}; mov al, 0; mov r9, [r8 + 8*rax]"),
    (LEAK, f"{OFFSET}; sar rax, 1; mov r9, [r8 + 8*rax]"),
    (LEAK, f"{OFFSET}; test ecx, ecx; jz 2f; mov rax, [rdi]; 2: mov r9, [r8 + 8*rax]"),
    (LEAK, f"{OFFSET}; 2: mov r9, [r8 + 8*rax]; sub rax, rsi; dec ecx; jnz 2b"),
    (LEAK, f"mov rax, [rdi]; mov rcx, [rdi + 8]; sub rax, rcx; {ON_EAX}"),
    (INCONCLUSIVE, f"mov [rsp + rdx - 64], esi; mov eax, [rsp-8]; {ON_EAX}"),
    (INCONCLUSIVE, f"mov rax, [rdx]; mov [rax], esi; mov rax, [rdx+8]; mov eax, [rax]; {ON_EAX}"),
    (INCONCLUSIVE, "vpxord zmm0, zmm1, zmm2"),
    (INCONCLUSIVE, "fild dword ptr [rdi]"),
    (INCONCLUSIVE, "pushfq; pop rax"),
    (INCONCLUSIVE, "syscall"),
    (INCONCLUSIVE, "std"),
    (INCONCLUSIVE, "repe cmpsb"),
    (INCONCLUSIVE, "1: loop 1b"),
    (INCONCLUSIVE, "mov fs:[8], esi"),
    (INCONCLUSIVE, "mov eax, [0x1000]"),
    (INCONCLUSIVE, "push rdx"),
    (INCONCLUSIVE, "1: call 1b"),
    (INCONCLUSIVE, ".byte 0x06"),
]


def test_each_sequence_gets_its_verdict(tmp_path):
    functions = {f"f{index}": case for index, case in enumerate(CASES)}
    lines = [f"{name}: {code}; ret" for name, (_, code) in functions.items()]
    run("as", "-o", tmp_path / "a.o", input="\n".join([".intel_syntax noprefix", *lines, ""]))
    reports = audit(tmp_path / "a.o", functions, "*arg1", "arg2")
    wrong = [
        (code, reports[name].verdict, [finding.reason for finding in reports[name].findings])
        for name, (verdict, code) in functions.items()
        if reports[name].verdict != verdict
    ]
    assert wrong == []


def signed(number, size):
    return (number + (1 << 8 * size - 1)) % (1 << 8 * size) - (1 << 8 * size - 1)


def holds(value, number, size):
    low, high = values.bounds(value, size)
    return low <= number % (1 << 8 * size) <= high


@pytest.mark.parametrize("size", [1, 4, 8])
def test_ranges_hold_every_concrete_result(size):
    """A range that is too narrow would hide a path, and a leak on it."""
    draw, top = random.Random(size), 1 << 8 * size

    def pair():
        number = draw.choice([0, 5, top // 2, top, draw.randrange(top)]) + draw.randint(-3, 3)
        below, above = (draw.choice([0, 0, 1, 4, top // 3]) for _ in range(2))
        return values.number(number - below, number + above, size), number % top

    orders = {"b": "lt", "be": "le", "a": "gt", "ae": "ge", "e": "eq", "ne": "ne"}
    signed_orders = {"l": "lt", "le": "le", "g": "gt", "ge": "ge"}
    for _ in range(2000):
        (a, x), (b, y), count = pair(), pair(), draw.randrange(8 * size)
        for value, number in [
            (values.add(a, b, size), x + y),
            (values.subtract(a, b, size), x - y),
            (values.multiply(a, b, size), x * y),
            (values.bitwise("and", a, b, size), x & y),
            (values.bitwise("or", a, b, size), x | y),
            (values.bitwise("xor", a, b, size), x ^ y),
            (values.shift_right(a, count, size), x >> count),
            (values.shift_right(a, count, size, signed=True), signed(x, size) >> count),
            (values.widen(a, b), x),
            (values.widen(a, b), y),
            (values.widen(a, b, [0, x, y, top // 3]), y),
        ]:
            assert holds(value, number, size)
        assert holds(values.sign_extend(a, size), signed(x, size), 8)
        for code, relation in itertools.chain(orders.items(), signed_orders.items()):
            numbers = (signed(x, size), signed(y, size)) if code in signed_orders else (x, y)
            if getattr(operator, relation)(*numbers):
                narrowed = Comparison(a, b, size).assuming(code)
                assert holds(narrowed[0], x, size) and holds(narrowed[1], y, size)
