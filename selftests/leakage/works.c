// SPDX-License-Identifier: MIT
/*
 * Times one of several kinds of work at two sizes, from one call site. Called
 * "directly", subject() is unprotected or hooked; "padded" goes through the
 * policy's interval [subject], and "spun" ends in a plain spin. The output is
 * that of rows.h.
 */
#include <fixedtime.h>
#include <string.h>
#include <unistd.h>

/* Small, since the first batch only warms up and a call may take milliseconds. */
#define BATCH 50
#include "baselines.h"
#include "rows.h"

#define BUFFER_SIZE (64 << 20)
#define CALIBRATION_TURNS 100000
#define SPIN_TICKS 1300

static volatile char *buffer;

static void count(uint64_t turns)
{
	for (volatile uint64_t turn = 0; turn < turns; turn++)
		;
}

static void multiply(uint64_t turns)
{
	for (uint64_t value = 3; turns; turns--) {
		value *= value;
		__asm__ volatile("" : "+r"(value));
	}
}

/* The same instructions for any @mask: a line of each page, or one line again and again. */
static void read_pages(uint64_t mask)
{
	for (size_t at = 0; at < BUFFER_SIZE; at += FT_L1_WAY_SIZE + FT_CACHE_LINE)
		(void)buffer[at & mask];
}

static void nap(uint64_t ns)
{
	if (ns)
		nanosleep(&(struct timespec){ .tv_nsec = (long)ns }, NULL);
}

static uint64_t as_given(uint64_t size)
{
	return size;
}

static uint64_t turns_in(uint64_t ns)
{
	uint64_t least = UINT64_MAX;

	for (int trial = 0; trial < 20; trial++) {
		uint64_t start = ft_clock_monotonic(), took;

		multiply(CALIBRATION_TURNS);
		took = ft_clock_monotonic() - start;
		least = took < least ? took : least;
	}
	return ns * CALIBRATION_TURNS / least;
}

static uint64_t mask_for(uint64_t is_wide)
{
	if (!buffer) {
		buffer = malloc(BUFFER_SIZE);
		if (!buffer)
			err(1, "malloc");
		memset((void *)buffer, 1, BUFFER_SIZE);
	}
	return is_wide ? UINT64_MAX : 0;
}

static const struct kind {
	const char *name;
	void (*work)(uint64_t input);
	uint64_t (*input_for)(uint64_t size);
} kinds[] = {
	{ "count", count, as_given },
	{ "multiply", multiply, turns_in },
	{ "pages", read_pages, mask_for },
	{ "nap", nap, as_given },
}, *kind;

void __attribute__((noinline)) subject(void *input)
{
	kind->work(*(const uint64_t *)input);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	struct fixed_time_interval *interval = NULL;
	uint64_t sizes[2], inputs[BATCH];
	struct rows rows;
	bool spins;

	for (size_t i = 0; argc == 6 && i < sizeof(kinds) / sizeof(kinds[0]); i++)
		if (!strcmp(argv[2], kinds[i].name))
			kind = &kinds[i];
	if (!kind)
		errx(2, "usage: works directly|spun|padded count|multiply|pages|nap A B SAMPLES\n"
			"A and B are turns for count, 0 or 1 for pages, and else nanoseconds.");
	spins = !strcmp(argv[1], "spun");
	if (!strcmp(argv[1], "padded") && fixed_time_lookup("subject", &interval))
		errx(1, "%s", fixed_time_error());
	for (int class = 0; class < 2; class ++)
		sizes[class] = kind->input_for(strtoull(argv[3 + class], NULL, 10));

	for (rows_open(&rows, argv[5]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++)
			inputs[i] = sizes[rows.batch[i].class];
		for (int i = 0; i < BATCH; i++) {
			uint64_t start = ft_x86_tsc();

			if (!interval)
				subject(&inputs[i]);
			else if (fixed_time_call(interval, subject, &inputs[i]))
				errx(1, "%s", fixed_time_error());
			if (spins)
				naive_pad(start, SPIN_TICKS);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
