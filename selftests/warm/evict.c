// SPDX-License-Identifier: MIT
/*
 * Times one block of table AES after LINES random lines of its tables have been
 * flushed. The classes are two fixed blocks, which read few and many lines; with
 * SAMPLES 0, prints those two counts and the total. The output is that of rows.h.
 */
#include <string.h>

#include "../leakage/rows.h"
#include "aes.h"

#define USAGE "usage: leakage-warm INTERVAL|none BITS LINES|all SAMPLES"
#define CANDIDATES 1000

static uint8_t blocks[2][AES_BLOCK], input[AES_BLOCK], output[AES_BLOCK];
static int footprints[2] = { AES_MAX_LINES, 0 };

/* Unseeded, so that every process has the same key and the same two blocks. */
static void fill(uint8_t *bytes, size_t size)
{
	while (size--)
		*bytes++ = (uint8_t)random();
}

static void choose_blocks(void)
{
	for (int i = 0; i < CANDIDATES; i++) {
		int lines;

		fill(input, sizeof(input));
		lines = aes_footprint(input);
		for (int class = 0; class < 2; class ++) {
			if (class ? lines <= footprints[1] : lines >= footprints[0])
				continue;
			footprints[class] = lines;
			memcpy(blocks[class], input, AES_BLOCK);
		}
	}
}

/* Loads every line first, so that what one call left out does not count against the next. */
static void evict(int count)
{
	for (int i = 0; i < aes_line_count; i++)
		ft_x86_load(aes_lines[i], 1);
	ft_x86_drain();
	for (int i = 0; i < count && count < aes_line_count; i++) {
		long other = i + random() % (aes_line_count - i);
		const void *line = aes_lines[other];

		aes_lines[other] = aes_lines[i];
		aes_lines[i] = line;
	}
	for (int i = 0; i < count; i++)
		ft_x86_evict(aes_lines[i], 1);
	ft_x86_drain();
}

static void work(void *unused)
{
	(void)unused;
	aes_encrypt(input, output);
}

int main(int argc, char **argv)
{
	struct fixed_time_interval *interval;
	uint8_t key[AES_MAX_KEY];
	unsigned int seed;
	struct rows rows;
	long evicted;

	if (argc != 5)
		errx(2, USAGE);
	fill(key, sizeof(key));
	aes_init(argv[2], key);
	choose_blocks();
	if (!strcmp(argv[4], "0"))
		return printf("%d %d %d\n", footprints[0], footprints[1], aes_line_count) < 0;
	evicted = strcmp(argv[3], "all") ? strtol(argv[3], NULL, 10) : aes_line_count;
	if (evicted < 0 || evicted > aes_line_count)
		errx(2, "LINES is \"%s\"; write 0 to %d, or all", argv[3], aes_line_count);
	interval = strcmp(argv[1], "none") ? aes_interval(argv[1]) : NULL;
	draw(&seed, sizeof(seed));
	srandom(seed);

	for (rows_open(&rows, argv[4]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			uint64_t start;

			memcpy(input, blocks[rows.batch[i].class], AES_BLOCK);
			evict((int)evicted);
			start = ft_x86_tsc();
			if (!interval)
				work(NULL);
			else if (fixed_time_call(interval, work, NULL))
				errx(1, "%s", fixed_time_error());
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
