// SPDX-License-Identifier: MIT
/*
 * State after the pad. The work reads one of two lines of a cold table; what is
 * timed is one later load of the first. The output is that of rows.h.
 */
#include <err.h>
#include <fixedtime.h>
#include <stdlib.h>
#include <string.h>

#include "rows.h"

/* A page apart, beyond the reach of the prefetchers. */
static _Alignas(4096) char table[2][4096];

/* On a clock that steps by 10 ns most times would be equal, and rounding could hide a shift. */
static void dither(int index)
{
	for (int turns = index % 128; turns; turns--)
		__asm__ volatile("");
	__builtin_ia32_lfence();
}

int main(int argc, char **argv)
{
	struct fixed_time_options options = { .size = sizeof(options), .budget_ns = 3000 };
	struct fixed_time_interval *interval;
	struct rows rows;

	if (argc != 3)
		errx(2, "usage: table plain|declared SAMPLES");
	memset(table, 1, sizeof(table));
	if (fixed_time_create("table", &options, &interval))
		errx(1, "%s", fixed_time_error());
	for (int i = 0; i < 2 && !strcmp(argv[1], "declared"); i++)
		if (fixed_time_declare(interval, table[i], 1))
			errx(1, "%s", fixed_time_error());

	for (rows_open(&rows, argv[2]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			uint64_t start;

			if (fixed_time_begin(interval))
				errx(1, "%s", fixed_time_error());
			__builtin_ia32_clflush(table[0]);
			__builtin_ia32_clflush(table[1]);
			ft_x86_drain();
			ft_x86_load(table[rows.batch[i].class], 1);
			fixed_time_end(interval);

			start = ft_x86_tsc();
			dither(i);
			ft_x86_load(table[0], 1);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
