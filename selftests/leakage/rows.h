/* SPDX-License-Identifier: MIT */
/*
 * The loop of a two-class sampling program. It draws random classes a batch
 * ahead and writes each timed batch to standard output. At the end it writes
 * the ticks in a nanosecond to standard error. sampling.py reads both.
 */
#ifndef ROWS_H
#define ROWS_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "core/base/clock.h"

#ifndef BATCH
#define BATCH 500
#endif

struct rows {
	long batches, wanted;
	uint64_t first_ns, first_tick;
	struct {
		uint32_t class, ticks;
	} batch[BATCH];
};

static inline void draw(void *bytes, size_t size)
{
	if (getrandom(bytes, size, 0) != (ssize_t)size)
		err(1, "getrandom");
}

static inline void rows_open(struct rows *rows, const char *samples)
{
	rows->batches = -2; /* the first batch only warms up */
	rows->wanted = (strtol(samples, NULL, 10) + BATCH - 1) / BATCH;
	rows->first_ns = ft_clock_monotonic();
	rows->first_tick = ft_x86_tsc();
}

static inline bool rows_next_batch(struct rows *rows)
{
	if (++rows->batches > 0 && !fwrite(rows->batch, sizeof(rows->batch), 1, stdout))
		err(1, "write");
	if (rows->batches == rows->wanted) {
		fprintf(stderr, "%f\n",
			(double)(ft_x86_tsc() - rows->first_tick) /
				(double)(ft_clock_monotonic() - rows->first_ns));
		return false;
	}
	draw(rows->batch, sizeof(rows->batch));
	for (int i = 0; i < BATCH; i++)
		rows->batch[i].class &= 1;
	return true;
}

#endif
