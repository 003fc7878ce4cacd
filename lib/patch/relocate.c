// SPDX-License-Identifier: MIT
/* The x86-64 instruction relocator, and the only user of Zydis. */
#include "relocate.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define OPCODE_TWO_BYTE 0x0f
#define OPCODE_JCC_SHORT 0x70
#define OPCODE_JCC_NEAR 0x80
#define MODRM_REG_MASK 0x38
#define MODRM_REG_CALL 2
#define MODRM_REG_JMP 4
#define REGISTER_RSP 4

struct ft_decoder ft_decoder;

static const char out_of_reach[] = "its first instructions refer to an address over 2 GiB away";

struct instruction {
	ZydisDecodedInstruction decoded;
	const uint8_t *bytes;
	uint64_t next; /* the address after it, which relative operands count from */
};

struct emitter {
	struct ft_relocation *out;
	uint64_t base;
};

static bool decode(const struct ft_function *code, size_t offset, size_t limit,
		   struct instruction *insn)
{
	typeof(ZydisDecoderInit) *init = ft_decoder.init;
	typeof(ZydisDecoderDecodeInstruction) *decode_one = ft_decoder.decode;
	ZydisDecoder decoder;

	init(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (offset >= limit || ZYAN_FAILED(decode_one(&decoder, NULL, code->bytes + offset,
						      limit - offset, &insn->decoded)))
		return false;
	insn->bytes = code->bytes + offset;
	insn->next = code->address + offset + insn->decoded.length;
	return true;
}

/* Decodes the next instruction of a linear sweep, stepping over data. */
static bool sweep(const struct ft_function *code, size_t *offset, struct instruction *insn)
{
	for (; *offset < code->size; ++*offset) {
		if (decode(code, *offset, code->size, insn)) {
			*offset += insn->decoded.length;
			return true;
		}
	}
	return false;
}

static bool is_direct_branch(const struct instruction *insn)
{
	return insn->decoded.raw.imm[0].is_relative;
}

static uint64_t branch_target(const struct instruction *insn)
{
	return insn->next + insn->decoded.raw.imm[0].value.u;
}

static bool is_rip_relative(const struct instruction *insn)
{
	return insn->decoded.raw.disp.size && (insn->decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
	       insn->decoded.raw.modrm.mod == 0 && insn->decoded.raw.modrm.rm == 5;
}

static uint64_t operand_address(const struct instruction *insn)
{
	return insn->next + (uint64_t)insn->decoded.raw.disp.value;
}

/* At most five instructions move and only the last can be long, so the buffer suffices. */
static uint8_t *emit(struct emitter *to, const void *bytes, size_t size)
{
	uint8_t *start = to->out->bytes + to->out->size;

	memcpy(start, bytes, size);
	to->out->size += size;
	return start;
}

/* Points @field, which is part of the instruction just emitted, at @target. */
static const char *aim(const struct emitter *to, uint8_t *field, uint64_t target)
{
	int64_t distance = (int64_t)(target - (to->base + to->out->size));
	int32_t narrow = (int32_t)distance;

	memcpy(field, &narrow, sizeof(narrow));
	return narrow == distance ? NULL : out_of_reach;
}

static const char *emit_jump(struct emitter *to, uint64_t target)
{
	static const uint8_t jump[FT_JUMP_SIZE] = { FT_OPCODE_JMP };

	return aim(to, emit(to, jump, sizeof(jump)) + 1, target);
}

static const char *move_plain(struct emitter *to, const struct instruction *insn)
{
	uint8_t *copy = emit(to, insn->bytes, insn->decoded.length);

	if (!is_rip_relative(insn))
		return NULL;
	if (insn->decoded.address_width != 64)
		return "its first instructions use 32-bit relative addressing";
	return aim(to, copy + insn->decoded.raw.disp.offset, operand_address(insn));
}

static const char *move_branch(struct emitter *to, const struct instruction *insn)
{
	uint8_t family = insn->decoded.opcode & 0xf0;
	uint8_t jcc[6] = { OPCODE_TWO_BYTE, OPCODE_JCC_NEAR | (insn->decoded.opcode & 0x0f) };

	if (insn->decoded.mnemonic == ZYDIS_MNEMONIC_JMP)
		return emit_jump(to, branch_target(insn));
	if (family != OPCODE_JCC_SHORT && family != OPCODE_JCC_NEAR)
		return "it starts with loop, jrcxz or xbegin";
	return aim(to, emit(to, jcc, sizeof(jcc)) + 2, branch_target(insn));
}

/*
 * A call becomes a push of its old return address and a jump. The callee then
 * returns into the function itself, where an unwinder finds the tables that
 * the moved copy lacks.
 */
static const char *move_call(struct emitter *to, const struct instruction *insn)
{
	static const uint8_t push_rip_relative[6] = { 0xff, 0x35 };
	const ZydisDecodedInstructionRaw *raw = &insn->decoded.raw;
	uint8_t *push = emit(to, push_rip_relative, sizeof(push_rip_relative));
	uint8_t *jump = push + sizeof(push_rip_relative);
	const char *refusal;

	if (is_direct_branch(insn)) {
		refusal = emit_jump(to, branch_target(insn));
	} else {
		bool has_sib = insn->decoded.attributes & ZYDIS_ATTRIB_HAS_SIB;
		uint8_t base = has_sib ? raw->sib.base : raw->modrm.rm;

		if (raw->modrm.reg != MODRM_REG_CALL || (base == REGISTER_RSP && !raw->rex.B))
			return "it starts with a far call, or a call through the stack";
		refusal = move_plain(to, insn);
		jump[raw->modrm.offset] &= ~MODRM_REG_MASK;
		jump[raw->modrm.offset] |= MODRM_REG_JMP << 3;
	}
	push[2] = emit(to, &insn->next, sizeof(insn->next)) - jump;
	return refusal;
}

static bool is_padding(const struct instruction *insn)
{
	return insn->decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
	       insn->decoded.mnemonic == ZYDIS_MNEMONIC_INT3;
}

const char *ft_relocate(const struct ft_function *function, uint64_t destination,
			struct ft_relocation *out)
{
	struct emitter to = { out, destination };
	struct instruction insn;
	const char *refusal;

	out->size = 0;
	out->displaced = 0;
	out->imitates_call = false;
	if (!function->size)
		return "its size is unknown";
	if (ft_branches_into(function, function->address))
		return "it branches into its own first five bytes";

	while (out->displaced < FT_JUMP_SIZE) {
		bool inside = out->displaced < function->size;
		bool valid = decode(function, out->displaced, function->room, &insn);

		if (!inside && !(valid && is_padding(&insn)))
			return "it is shorter than a jump, and no padding follows it";
		if (!valid)
			return "its first bytes are not instructions";
		if (inside && insn.decoded.mnemonic == ZYDIS_MNEMONIC_INT3)
			return "a debugger or a uprobe has a breakpoint on it";
		out->displaced += insn.decoded.length;

		if (insn.decoded.mnemonic == ZYDIS_MNEMONIC_CALL) {
			if (out->displaced < FT_JUMP_SIZE)
				return "a call returns into its first five bytes";
			out->imitates_call = true;
			return move_call(&to, &insn);
		}
		refusal =
			is_direct_branch(&insn) ? move_branch(&to, &insn) : move_plain(&to, &insn);
		if (refusal)
			return refusal;
	}
	return emit_jump(&to, function->address + out->displaced);
}

bool ft_branches_into(const struct ft_function *code, uint64_t entry)
{
	struct instruction insn;

	for (size_t offset = 0; sweep(code, &offset, &insn);)
		if (is_direct_branch(&insn) && branch_target(&insn) - entry - 1 < FT_JUMP_SIZE - 1)
			return true;
	return false;
}

size_t ft_addresses_taken(const struct ft_function *code, uint64_t *addresses, size_t capacity)
{
	struct instruction insn;
	size_t count = 0;

	for (size_t offset = 0; sweep(code, &offset, &insn);) {
		if (insn.decoded.mnemonic != ZYDIS_MNEMONIC_LEA || !is_rip_relative(&insn))
			continue;
		if (count < capacity)
			addresses[count] = operand_address(&insn);
		count++;
	}
	return count;
}
