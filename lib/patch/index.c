// SPDX-License-Identifier: MIT
/* Reads an object's symbols and its text once, however many hooks it has. */
#include "object.h"
#include "probe.h"

#include <emmintrin.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#define OPCODE_CALL 0xe8 /* a jump's differs in the lowest bit */
#define OPCODE_TWO_BYTE 0x0f
#define OPCODE_JCC_NEAR 0x80 /* its low half is the condition */
#define OPERAND_SIZE sizeof(int32_t)
#define FIRST_OPERAND 2

struct block {
	void *memory;
	size_t size;
};

/* A hash table with a bucket for each symbol. Links count from 1. */
static struct names {
	struct ft_symbols table;
	struct block links; /* the buckets' heads, and then each symbol's successor */
} names[FT_SYMBOLS_KINDS];

/* A bit for each byte of the text at which something that looks like a long branch aims. */
static struct {
	const uint8_t *text;
	size_t size;
	struct block bits;
} aims;

static struct block take(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (memory == MAP_FAILED)
		ft_refuse("out of memory while placing hooks");
	return (struct block){ memory, size };
}

static void give_back(struct block *block)
{
	if (block->memory)
		munmap(block->memory, block->size);
	block->memory = NULL;
}

/* FNV-1a, up to the dot that starts the suffix of a clone. */
static uint32_t hash(const char *name)
{
	uint32_t value = 2166136261;

	for (; *name && *name != '.'; name++)
		value = (value ^ (uint8_t)*name) * 16777619;
	return value;
}

static void read_names(const struct ft_object *object, enum ft_symbols_kind kind)
{
	struct ft_symbols *table = &names[kind].table;
	uint32_t *heads;

	ft_symbols_open(object, kind, table);
	names[kind].links = take((2 * table->all.count + 1) * sizeof(*heads));
	heads = names[kind].links.memory;
	for (size_t link = table->all.count; link; link--) {
		const char *name = ft_symbols_name(table, link - 1);
		uint32_t *head = name ? &heads[hash(name) % table->all.count] : NULL;

		if (head) {
			heads[table->all.count + link] = *head;
			*head = (uint32_t)link;
		}
	}
}

void ft_index_symbols(const struct ft_object *object, enum ft_symbols_kind kind, const char *name,
		      ft_symbol_visitor *visit, void *context)
{
	const uint32_t *heads;
	size_t count;

	if (!names[kind].links.memory)
		read_names(object, kind);
	heads = names[kind].links.memory;
	count = names[kind].table.all.count;
	for (uint32_t link = count ? heads[hash(name) % count] : 0; link;
	     link = heads[count + link])
		ft_symbols_visit(&names[kind].table, link - 1, visit, context);
}

static bool may_be_operand(const uint8_t *at)
{
	return (at[-1] & ~1) == OPCODE_CALL ||
	       (at[-2] == OPCODE_TWO_BYTE && (at[-1] & 0xf0) == OPCODE_JCC_NEAR);
}

static __m128i equal(const uint8_t *bytes, uint8_t mask, uint8_t value)
{
	return _mm_cmpeq_epi8(_mm_loadu_si128((const void *)bytes) & _mm_set1_epi8((char)mask),
			      _mm_set1_epi8((char)value));
}

/* The same for the 16 places from @at, a bit for each. */
static unsigned int may_be_operands(const uint8_t *at)
{
	return (unsigned int)_mm_movemask_epi8(
		equal(at - 1, 0xfe, OPCODE_CALL) |
		(equal(at - 2, 0xff, OPCODE_TWO_BYTE) & equal(at - 1, 0xf0, OPCODE_JCC_NEAR)));
}

/* As an offset into the text, which wraps if it lies before. */
static size_t aim_of(size_t operand)
{
	int32_t distance;

	memcpy(&distance, aims.text + operand, sizeof(distance));
	return operand + OPERAND_SIZE + (size_t)(int64_t)distance;
}

static void mark_aim(size_t operand)
{
	uint8_t *bits = aims.bits.memory;
	size_t aim = aim_of(operand);

	if (aim < aims.size)
		bits[aim / CHAR_BIT] |= 1 << aim % CHAR_BIT;
}

/* Decoding all of the text would take a second, so this only looks for a long branch's bytes. */
static void read_aims(const uint8_t *text, size_t size)
{
	size_t at = FIRST_OPERAND;

	give_back(&aims.bits);
	aims.text = text;
	aims.size = size;
	aims.bits = take((size + FT_JUMP_SIZE) / CHAR_BIT + 1);
	for (; at + sizeof(__m128i) + OPERAND_SIZE <= size; at += sizeof(__m128i))
		for (unsigned int found = may_be_operands(text + at); found; found &= found - 1)
			mark_aim(at + (size_t)__builtin_ctz(found));
	for (; at + OPERAND_SIZE <= size; at++)
		if (may_be_operand(text + at))
			mark_aim(at);
}

static bool is_aimed_into(size_t entry)
{
	const uint8_t *bits = aims.bits.memory;

	for (size_t at = entry + 1; at < entry + FT_JUMP_SIZE; at++)
		if (bits[at / CHAR_BIT] >> at % CHAR_BIT & 1)
			return true;
	return false;
}

bool ft_index_branches_into(const struct ft_object *object, uintptr_t entry)
{
	const Elf64_Phdr *segment = ft_object_segment(object, entry);
	uintptr_t start = segment ? object->map->l_addr + segment->p_vaddr : 0;

	if (ft_object_neighbour_enters(object, entry))
		return true;
	if (!segment)
		return false;
	if (!aims.bits.memory || (uintptr_t)aims.text != start)
		read_aims((const uint8_t *)start, segment->p_memsz);
	if (!is_aimed_into(entry - start))
		return false;
	/* Rare, and most often a refusal: find those bytes again, and decode the code around them. */
	for (size_t at = FIRST_OPERAND; at + OPERAND_SIZE <= aims.size; at++)
		if (start + aim_of(at) - entry - 1 < FT_JUMP_SIZE - 1 &&
		    may_be_operand(aims.text + at) &&
		    ft_object_operand_enters(object, start + at, entry))
			return true;
	return false;
}

void ft_index_drop(void)
{
	for (struct names *each = names; each < names + FT_SYMBOLS_KINDS; each++) {
		give_back(&each->links);
		ft_symbols_close(&each->table);
	}
	give_back(&aims.bits);
}
