// SPDX-License-Identifier: MIT
/* The paper's test: a loop that runs one of two numbers of times, timed from one call site. */
#include <err.h>
#include <fixedtime.h>
#include <stdlib.h>
#include <string.h>

#include "baselines.h"
#include "rows.h"

static struct fixed_time_interval *interval;
static uint64_t budget;

struct input {
	uint32_t iterations;
	uint32_t planted;
	uint8_t noise[FIGURE3_ROUNDS];
};

static void __attribute__((noinline)) work(uint64_t iterations)
{
	__asm__ volatile("1: nop; loop 1b" : "+c"(iterations) : : "memory");
}

static void unpadded(const struct input *input)
{
	work(input->iterations);
}

static void naive(const struct input *input)
{
	uint64_t start = ft_x86_tsc();

	work(input->iterations);
	naive_pad(start, budget);
}

static void figure3(const struct input *input)
{
	uint64_t start = ft_x86_tsc();

	work(input->iterations);
	figure3_pad(start, budget, input->noise);
}

static void padded(const struct input *input)
{
	if (fixed_time_begin(interval))
		errx(1, "%s", fixed_time_error());
	work(input->iterations);
	fixed_time_end(interval);
}

static const struct {
	const char *name;
	void (*call)(const struct input *input);
} pads[] = {
	{ "none", unpadded },	 { "naive", naive },  { "figure3", figure3 },
	{ "fixedtime", padded }, { "sleep", padded },
};

int main(int argc, char **argv)
{
	static struct input inputs[BATCH];
	void (*call)(const struct input *input) = NULL;
	struct fixed_time_options options = { .size = sizeof(options) };
	uint32_t iterations[2], planted;
	struct rows rows;

	for (size_t i = 0; argc == 7 && i < sizeof(pads) / sizeof(pads[0]); i++)
		if (!strcmp(argv[1], pads[i].name))
			call = pads[i].call;
	if (!call)
		errx(2,
		     "usage: loop none|naive|figure3|fixedtime|sleep BUDGET A B SAMPLES PLANTED\n"
		     "BUDGET is in ns for the last two, else in ticks. B is delayed by PLANTED cycles.");
	options.budget_ns = budget = strtoul(argv[2], NULL, 10);
	iterations[0] = strtoul(argv[3], NULL, 10);
	iterations[1] = strtoul(argv[4], NULL, 10);
	planted = strtoul(argv[6], NULL, 10);
	options.wait = strcmp(argv[1], "sleep") ? FIXED_TIME_WAIT_SPIN : FIXED_TIME_WAIT_SLEEP;
	if (call == padded && fixed_time_create("loop", &options, &interval))
		errx(1, "%s", fixed_time_error());

	for (rows_open(&rows, argv[5]); rows_next_batch(&rows);) {
		draw(inputs, sizeof(inputs));
		for (int i = 0; i < BATCH; i++) {
			inputs[i].iterations = iterations[rows.batch[i].class];
			inputs[i].planted = planted * rows.batch[i].class;
		}
		for (int i = 0; i < BATCH; i++) {
			uint64_t start = ft_x86_tsc();

			call(&inputs[i]);
			/* A real delay, of about a cycle an iteration, which both classes enter. */
			if (planted)
				ft_x86_delay(FIGURE3_DELAY_MIN + inputs[i].planted);
			rows.batch[i].ticks = ft_x86_tsc() - start;
		}
	}
	return 0;
}
