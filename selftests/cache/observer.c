// SPDX-License-Identifier: MIT
/*
 * Primes and probes every set that a page offset can map to. It is stronger
 * than a real observer: it knows its frame numbers and the model's indexing.
 */
#include "../colour/exclusive.h"
#include "geometry.h"
#include "marker.h"
#include "observer.h"

/* Several times each cache's size, since the kernel hands out frames unevenly. */
#define L2_POOL (8 * MIB)
#define L3_POOL (64 * MIB)

_Static_assert(L2_WAYS == L3_WAYS, "as many lines fill a set of either cache");

/* The links lie in the lines themselves, so a walk touches nothing else. */
struct line {
	struct line *volatile next, *volatile previous;
};

/* The observer's lines in each set that either table line may fall in. */
static struct set {
	struct line *first, *last;
	unsigned int count;
} sets[2 * L3_SETS / PAGE_LINES];
static size_t set_count;

static void enlist(struct set *set, struct line *line)
{
	line->previous = set->last;
	if (set->count++)
		set->last->next = line;
	else
		set->first = line;
	set->last = line;
}

void observer_prepare(bool l3)
{
	size_t size = l3 ? L3_POOL : L2_POOL;
	char *pool = touch(size);

	open_pagemap();
	set_count = 2 * (l3 ? L3_SETS : L2_SETS) / PAGE_LINES;
	for (char *page = pool; page < pool + size; page += PAGE_BYTES) {
		uint64_t line = frame_of(page) * PAGE_LINES;
		size_t group = (l3 ? l3_set(line) : l2_set(line)) / PAGE_LINES;

		for (int i = 0; i < 2; i++)
			if (sets[2 * group + i].count < L2_WAYS)
				enlist(&sets[2 * group + i],
				       (struct line *)(page + TABLE_OFFSET(i)));
	}
}

void observer_prime(void)
{
	for (size_t i = 0; i < set_count; i++)
		for (struct line *line = sets[i].first; line; line = line->next)
			;
}

/* Backwards, so that a foreign line costs one miss and does not start a chain of them. */
void observer_probe(void)
{
	for (size_t i = set_count; i--;) {
		struct line *line = sets[i].last;

		mark(MARKER_CLOCK_START);
		while (line)
			line = line->previous;
		mark(MARKER_CLOCK_STOP);
	}
}
