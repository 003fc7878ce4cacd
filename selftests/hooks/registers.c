// SPDX-License-Identifier: MIT
/* Scenarios that hold a value in every scratch register across a function that uses none. */
#include "scenario.h"

#include <stdint.h>
#include <string.h>

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

struct state {
	uint8_t vectors[32][64];
	uint64_t masks[8];
	uint64_t integers[9];
};

/* rbx and r12 point to the state before and after. The file is built with no red zone. */
#define EACH(list, text) ".irp n," list "\n" text "\n.endr\n"
#define INTEGERS(text) \
	".set at, 2112\n" EACH("rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11", text "\n.set at, at + 8")
#define ACROSS_CALL(load, store)                                                                        \
	__asm__ volatile(                                                                               \
		"mov %1, %%r12\n" load INTEGERS(                                                        \
			"mov at(%%rbx), %%\\n") "call *subject_touches_nothing@GOTPCREL(%%rip)\n" store \
			INTEGERS("mov %%\\n, at(%%r12)")                                                \
		:                                                                                       \
		: "b"(&before), "r"(&after)                                                             \
		: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "cc",             \
		  "memory")

static struct state before, after;

static void fill(size_t vectors, size_t width, size_t masks)
{
	memset(&before, 0, sizeof(before));
	memset(&after, 0, sizeof(after));
	for (size_t i = 0; i < vectors * width; i++)
		before.vectors[i / width][i % width] = i % 251 + 1;
	for (size_t i = 0; i < masks; i++)
		before.masks[i] = 0x0123456789abcdef + i;
	for (size_t i = 0; i < 9; i++)
		before.integers[i] = 0xfedcba9876543210 + i;
}

SCENARIO(sse_registers)
{
	fill(16, 16, 0);
	ACROSS_CALL(EACH(LOW, "movups 64*\\n(%%rbx), %%xmm\\n"),
		    EACH(LOW, "movups %%xmm\\n, 64*\\n(%%r12)"));
	assert(!memcmp(&before, &after, sizeof(before)));
}

SCENARIO(avx_registers)
{
	fill(16, 32, 0);
	ACROSS_CALL(EACH(LOW, "vmovups 64*\\n(%%rbx), %%ymm\\n"),
		    EACH(LOW, "vmovups %%ymm\\n, 64*\\n(%%r12)"));
	assert(!memcmp(&before, &after, sizeof(before)));
}

SCENARIO(avx512bw_registers)
{
	fill(32, 64, 8);
	ACROSS_CALL(EACH(LOW "," HIGH, "vmovups 64*\\n(%%rbx), %%zmm\\n")
			    EACH("0,1,2,3,4,5,6,7", "kmovq 2048+8*\\n(%%rbx), %%k\\n"),
		    EACH(LOW "," HIGH, "vmovups %%zmm\\n, 64*\\n(%%r12)")
			    EACH("0,1,2,3,4,5,6,7", "kmovq %%k\\n, 2048+8*\\n(%%r12)"));
	assert(!memcmp(&before, &after, sizeof(before)));
}
