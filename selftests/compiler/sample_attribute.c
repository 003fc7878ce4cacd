// SPDX-License-Identifier: MIT
/*
 * Times pure arithmetic, which a compiler would be free to move out of an
 * interval, with and without FIXED_TIME. The output is that of rows.h.
 */
#include <string.h>

#include "../leakage/rows.h"
#include "padded.h"

static uint64_t plain(uint64_t rounds)
{
	uint64_t x = rounds;

	while (rounds--)
		x = x * x + 1;
	return x;
}

FIXED_TIME static uint64_t marked(uint64_t rounds)
{
	return plain(rounds);
}

int main(int argc, char **argv)
{
	static volatile uint64_t result;
	struct rows rows;

	if (argc != 3)
		errx(2, "usage: sample_attribute plain|marked SAMPLES");

	bool protect = !strcmp(argv[1], "marked");

	for (rows_open(&rows, argv[2]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			uint64_t rounds = 1 + 100 * rows.batch[i].class, start = ft_x86_tsc();

			result = protect ? marked(rounds) : plain(rounds);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return !result;
}
