// SPDX-License-Identifier: MIT
/* Maps a key symbol to its character, as a toolkit does for each keystroke. The search leaks it. */
#include "workloads.h"

#define MOST_STEPS 10

_Static_assert(1 << MOST_STEPS > KEYMAP_SIZE, "the search must be able to finish");

uint32_t keymap_lookup(uint32_t symbol, const struct keymap *map)
{
	int low = 0, high = KEYMAP_SIZE - 1;

	if ((symbol >= 0x20 && symbol <= 0x7e) || (symbol >= 0xa0 && symbol <= 0xff))
		return symbol; /* Latin-1 */
	for (int step = 0; step < MOST_STEPS && low <= high; step++) {
		int middle = (low + high) / 2;
		uint32_t found = map->keys[middle].symbol;

		if (found == symbol)
			return map->keys[middle].character;
		if (found < symbol)
			low = middle + 1;
		else
			high = middle - 1;
	}
	return 0;
}
