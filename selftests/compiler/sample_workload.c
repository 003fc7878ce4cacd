// SPDX-License-Identifier: MIT
/*
 * Times a workload on secrets of zero (class 0) and random ones (class 1), in
 * constant-trace mode unless the budget is 0. "cold" flushes the S-box before
 * each call, as a neighbour in the cache might. The output is that of rows.h.
 */
#include "../leakage/rows.h"
#include "calls.h"

static union secret secrets[BATCH];

static struct fixed_time_interval *open_interval(const char *budget_ns, const void *sbox)
{
	struct fixed_time_options options = {
		.size = sizeof(options),
		.budget_ns = strtoull(budget_ns, NULL, 10),
		.mode = FIXED_TIME_MODE_CONSTANT_TRACE,
	};
	struct fixed_time_interval *interval = NULL;

	if (options.budget_ns && (fixed_time_create("workload", &options, &interval) ||
				  fixed_time_declare(interval, sbox, sizeof(aes_sbox)) ||
				  fixed_time_declare(interval, &keymap, sizeof(keymap))))
		errx(1, "%s", fixed_time_error());
	return interval;
}

static void draw_secrets(const struct rows *rows)
{
	draw(secrets, sizeof(secrets));
	for (int i = 0; i < BATCH; i++)
		for (int word = 0; word < 32; word++)
			secrets[i].words[word] &= -(uint64_t)rows->batch[i].class;
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "usage: workload LIBRARY FUNCTION warm|cold BUDGET_NS SAMPLES");

	void *function = symbol_of(argv[1], argv[2]);
	const char *sbox = symbol_of(argv[1], "aes_sbox");
	struct fixed_time_interval *interval = open_interval(argv[4], sbox);
	caller *call = caller_of(argv[2]);
	bool cold = !strcmp(argv[3], "cold");
	struct rows rows;

	for (rows_open(&rows, argv[5]); rows_next_batch(&rows);) {
		draw_secrets(&rows);
		for (int i = 0; i < BATCH; i++) {
			uint64_t start;

			for (size_t at = 0; cold && at < sizeof(aes_sbox); at += 64)
				__builtin_ia32_clflush(sbox + at);
			ft_x86_drain();
			start = ft_x86_tsc();
			if (interval && fixed_time_begin(interval))
				errx(1, "%s", fixed_time_error());
			call(function, &secrets[i]);
			if (interval && fixed_time_end(interval))
				errx(1, "%s", fixed_time_error());
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
