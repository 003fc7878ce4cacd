// SPDX-License-Identifier: MIT
/* Set-associative, physically indexed caches that replace the least recently used line. */
#include "model.h"
#include "geometry.h"

#define L1_NS 1
#define L2_NS 4
#define L3_NS 12
#define MEMORY_NS 80

/* A set lists its lines, newest first. Line 0 is the BIOS's, so it can mean an empty way. */
static struct core {
	uint64_t l1d[L1_SETS][L1_WAYS], l1i[L1_SETS][L1_WAYS], l2[L2_SETS][L2_WAYS];
} cores[MODEL_CORES];
static uint64_t l3[L3_SETS][L3_WAYS];

/* Makes @line the newest of its set. Returns @line on a hit, else the line that made room. */
static uint64_t use(uint64_t *set, unsigned int ways, uint64_t line)
{
	uint64_t moving = line;

	for (unsigned int way = 0; way < ways; way++) {
		uint64_t older = set[way];

		set[way] = moving;
		moving = older;
		if (moving == line)
			break;
	}
	return moving;
}

static void drop(uint64_t *set, unsigned int ways, uint64_t line)
{
	unsigned int kept = 0;

	for (unsigned int way = 0; way < ways; way++)
		if (set[way] != line)
			set[kept++] = set[way];
	if (kept < ways)
		set[kept] = 0;
}

unsigned int model_access(unsigned int core, uint64_t address, bool code)
{
	struct core *own = &cores[core];
	uint64_t line = address / LINE_SIZE, evicted;

	if (use((code ? own->l1i : own->l1d)[l1_set(line)], L1_WAYS, line) == line)
		return L1_NS;
	if (use(own->l2[l2_set(line)], L2_WAYS, line) == line)
		return L2_NS;
	evicted = use(l3[l3_set(line)], L3_WAYS, line);
	if (evicted == line)
		return L3_NS;

	/* Inclusion is what lets one core push a line out of another's private caches. */
	for (struct core *each = cores; evicted && each < cores + MODEL_CORES; each++) {
		drop(each->l1d[l1_set(evicted)], L1_WAYS, evicted);
		drop(each->l1i[l1_set(evicted)], L1_WAYS, evicted);
		drop(each->l2[l2_set(evicted)], L2_WAYS, evicted);
	}
	return MEMORY_NS;
}
