// SPDX-License-Identifier: MIT
/* Writes the jump at a function's entry, and the stub within its reach that it leads to. */
#include "probe.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define OPCODE_INT3 0xcc
#define PAGE_SIZE 4096UL
#define ARENA_SIZE (256UL << 10)
#define MAX_ARENAS 256
/* Half of what a rel32 spans; the other half is for the function's own operands. */
#define REACH (1UL << 30)

struct stub {
	uint8_t code[16];
	const struct ft_probe *probe;
	const void *thunk;
	uint8_t original[FT_RELOCATED_MAX];
};

static const struct stub stub_template = {
	.code = { 0xff, 0x35, offsetof(struct stub, probe) - 6, 0, 0, 0, /* push probe(%rip) */
		  0xff, 0x25, offsetof(struct stub, thunk) - 12, 0, 0, 0 }, /* jmp *thunk(%rip) */
	.thunk = ft_thunk_enter,
};

static struct arena {
	uint8_t *base;
	size_t used;
} arenas[MAX_ARENAS];

static bool is_near(const uint8_t *place, uintptr_t address)
{
	return (uintptr_t)place - address + REACH < 2 * REACH;
}

static uint8_t *map_if_near(uintptr_t hint, uintptr_t address)
{
	uint8_t *base =
		mmap((void *)hint, ARENA_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return NULL;
	if (is_near(base, address))
		return base;
	munmap(base, ARENA_SIZE);
	return NULL;
}

/* Below before above, where a program's heap wants to grow. */
static uint8_t *map_near(uintptr_t address)
{
	uintptr_t origin = address & ~(ARENA_SIZE - 1);
	uint8_t *base = map_if_near(0, address);

	for (size_t gap = ARENA_SIZE; !base && gap < REACH && gap < origin; gap += ARENA_SIZE)
		base = map_if_near(origin - gap, address);
	for (size_t gap = REACH - ARENA_SIZE; !base && gap; gap -= ARENA_SIZE)
		base = map_if_near(origin + gap, address);
	return base;
}

static uint8_t *allocate_stub(uintptr_t address)
{
	for (struct arena *arena = arenas; arena < arenas + MAX_ARENAS; arena++) {
		if (!arena->base)
			arena->base = map_near(address);
		if (!arena->base)
			break;
		if (is_near(arena->base, address) &&
		    arena->used + sizeof(struct stub) <= ARENA_SIZE) {
			arena->used += sizeof(struct stub);
			return arena->base + arena->used - sizeof(struct stub);
		}
	}
	return NULL;
}

/* The pages stay executable throughout: other code in them may be running, even mprotect(). */
static const char *write_code(uintptr_t address, const void *bytes, size_t size)
{
	void *pages = (void *)(address & ~(PAGE_SIZE - 1));
	size_t span = address + size - (uintptr_t)pages;

	if (mprotect(pages, span, PROT_READ | PROT_WRITE | PROT_EXEC)) {
		if (errno == ENOMEM)
			return "the process is out of memory or of mappings";
		return "deny-write-execute is in force (MemoryDenyWriteExecute=, PR_SET_MDWE, seccomp or SELinux) and must be lifted for this process";
	}
	/* Volatile, so that no call of memcpy() can meet its own entry half written. */
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)address)[i] = ((const uint8_t *)bytes)[i];
	if (mprotect(pages, span, PROT_READ | PROT_EXEC))
		return "its page cannot be made read-only again";
	return NULL;
}

static uint8_t widest_vectors(void)
{
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx512bw"))
		return FT_VECTORS_AVX512;
	return __builtin_cpu_supports("avx") ? FT_VECTORS_AVX : FT_VECTORS_SSE;
}

/* Without a shadow stack, and on a CPU that has none, the instruction does nothing. */
static bool has_shadow_stack(void)
{
	uint64_t pointer = 0;

	__asm__ volatile("rdsspq %0" : "+r"(pointer));
	return pointer;
}

/* A probe on top of a watch would follow a call that never returns. */
static bool is_patched(const struct ft_function *function)
{
	int32_t distance;

	if (function->room < FT_JUMP_SIZE || function->bytes[0] != FT_OPCODE_JMP)
		return false;
	memcpy(&distance, function->bytes + 1, sizeof(distance));
	for (const struct arena *arena = arenas; arena < arenas + MAX_ARENAS; arena++)
		if (function->address + FT_JUMP_SIZE + distance - (uintptr_t)arena->base <
		    arena->used)
			return true;
	return false;
}

const char *ft_probe_place(struct ft_probe *probe, const struct ft_function *function)
{
	uint8_t jump[FT_RELOCATED_MAX];
	struct stub stub = stub_template;
	struct ft_relocation moved;
	const char *refusal;
	int32_t distance;

	if (is_patched(function))
		return "fixedtime watches it already";
	ft_thunk_vectors = widest_vectors();
	if (!probe->stub || !is_near(probe->stub, function->address))
		probe->stub = allocate_stub(function->address);
	if (!probe->stub)
		return "no memory is free within 1 GiB of it";

	probe->original = probe->stub + offsetof(struct stub, original);
	refusal = ft_relocate(function, (uintptr_t)probe->original, &moved);
	if (refusal)
		return refusal;
	if (moved.imitates_call && has_shadow_stack())
		return "it starts with a call, which cannot be moved under a shadow stack";
	stub.probe = probe;
	if (probe->gate)
		stub.thunk = probe->gate;
	memcpy(stub.original, moved.bytes, moved.size);
	refusal = write_code((uintptr_t)probe->stub, &stub, sizeof(stub));
	if (refusal)
		return refusal;

	distance = (int32_t)((uintptr_t)probe->stub - (function->address + FT_JUMP_SIZE));
	/* The stump of a displaced instruction would derail whoever decodes the function next. */
	memset(jump, OPCODE_INT3, sizeof(jump));
	jump[0] = FT_OPCODE_JMP;
	memcpy(jump + 1, &distance, sizeof(distance));
	return write_code(function->address, jump, moved.displaced);
}
