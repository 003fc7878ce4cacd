// SPDX-License-Identifier: MIT
/* Compares old and new code as disassembled text, in which every address is absolute. */
#include "relocate_check.h"

#include <Zydis/Zydis.h>
#include <string.h>

static void __attribute__((constructor)) link_decoder(void)
{
	ft_decoder = (struct ft_decoder){ ZydisDecoderInit, ZydisDecoderDecodeInstruction };
}

struct cursor {
	const uint8_t *bytes;
	uint64_t address;
	size_t left;
	ZydisDisassembledInstruction insn;
};

static bool step(struct cursor *at)
{
	if (ZYAN_FAILED(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, at->address, at->bytes,
					      at->left, &at->insn)))
		return false;
	at->bytes += at->insn.info.length;
	at->address += at->insn.info.length;
	at->left -= at->insn.info.length;
	return true;
}

static uint64_t first_operand_address(const struct cursor *at)
{
	ZyanU64 address = 0;

	ZydisCalcAbsoluteAddress(&at->insn.info, at->insn.operands, at->insn.runtime_address,
				 &address);
	return address;
}

static bool goes_to(const struct cursor *at, ZydisMnemonic mnemonic, uint64_t target)
{
	return at->insn.info.mnemonic == mnemonic && first_operand_address(at) == target;
}

/* "push [literal]; jmp OPERAND; literal: the old return address" */
static bool is_same_call(const struct cursor *old, struct cursor *new)
{
	uint64_t literal = first_operand_address(new);

	if (new->insn.info.mnemonic != ZYDIS_MNEMONIC_PUSH || !step(new) ||
	    new->insn.info.mnemonic != ZYDIS_MNEMONIC_JMP)
		return false;
	return !strcmp(strstr(old->insn.text, "call") + 4, strstr(new->insn.text, "jmp") + 3) &&
	       !strstr(old->insn.text, "rsp") && !strstr(old->insn.text, "esp") && !old->left &&
	       literal == new->address &&new->left == sizeof(old->address) &&
	       !memcmp(new->bytes, &old->address, sizeof(old->address));
}

bool relocation_is_faithful(const struct ft_function *function, const struct ft_relocation *moved,
			    uint64_t destination)
{
	struct cursor old = { function->bytes, function->address, moved->displaced, { 0 } };
	struct cursor new = { moved->bytes, destination, moved->size, { 0 } };

	if (moved->displaced < FT_JUMP_SIZE || moved->displaced > function->room)
		return false;
	while (old.left) {
		if (!step(&old) || !step(&new))
			return false;
		if (old.insn.info.mnemonic == ZYDIS_MNEMONIC_CALL)
			return is_same_call(&old, &new);
		/* A direct branch grows, and loses its hint prefixes. */
		if (old.insn.info.raw.imm[0].is_relative
			    ? !goes_to(&new, old.insn.info.mnemonic, first_operand_address(&old))
			    : strcmp(old.insn.text, new.insn.text) != 0)
			return false;
	}
	return step(&new) && goes_to(&new, ZYDIS_MNEMONIC_JMP, old.address) && !new.left;
}
