/* SPDX-License-Identifier: MIT */
/* Rewrites a function's first instructions to run at another address. Pure: bytes in, bytes out. */
#ifndef FIXEDTIME_RELOCATE_H
#define FIXEDTIME_RELOCATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The "jmp rel32" that replaces the entry. */
#define FT_OPCODE_JMP 0xe9
#define FT_JUMP_SIZE 5

#define FT_RELOCATED_MAX 64

/* ZydisDecoderInit() and ZydisDecoderDecodeInstruction(). Set them before any call below. */
extern struct ft_decoder {
	void *init, *decode;
} ft_decoder;

struct ft_function {
	const uint8_t *bytes;
	uint64_t address; /* where the bytes run */
	size_t size;
	size_t room; /* readable bytes before the next function; at least @size */
};

struct ft_relocation {
	uint8_t bytes[FT_RELOCATED_MAX]; /* calling these is calling the function */
	size_t size;
	size_t displaced; /* how many of the function's bytes they stand for */
	bool imitates_call; /* by a push and a jump, which a shadow stack does not follow */
};

/* Returns NULL, or why the entry of @function cannot be moved to @destination. */
const char *ft_relocate(const struct ft_function *function, uint64_t destination,
			struct ft_relocation *out);

/* Whether @code has a direct branch to the inside of a jump written at @entry. */
bool ft_branches_into(const struct ft_function *code, uint64_t entry);

/*
 * Stores the addresses that @code takes with a RIP-relative lea, and
 * returns how many there are, which may be more than @capacity.
 */
size_t ft_addresses_taken(const struct ft_function *code, uint64_t *addresses, size_t capacity);

#endif
