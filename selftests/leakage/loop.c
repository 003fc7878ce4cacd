// SPDX-License-Identifier: MIT
/*
 * The paper's test: a loop that runs one of two numbers of times, timed from
 * one call site. Writes a pair of 32-bit numbers, class and ticks, for each call,
 * and the ticks in a nanosecond to standard error.
 */
#include <err.h>
#include <fixedtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "baselines.h"
#include "core/clock.h"

#define BATCH 512

static struct fixed_time_interval *interval;
static uint64_t budget;

struct input {
	uint32_t iterations;
	uint32_t planted;
	uint8_t class;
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

static void draw(struct input *inputs, const uint32_t *iterations, uint32_t planted)
{
	for (size_t filled = 0; filled < BATCH * sizeof(*inputs);) {
		ssize_t count =
			getrandom((char *)inputs + filled, BATCH * sizeof(*inputs) - filled, 0);

		if (count <= 0)
			err(1, "getrandom");
		filled += count;
	}
	for (int i = 0; i < BATCH; i++) {
		inputs[i].class &= 1;
		inputs[i].iterations = iterations[inputs[i].class];
		inputs[i].planted = planted * inputs[i].class;
	}
}

int main(int argc, char **argv)
{
	static struct input inputs[BATCH];
	static uint32_t rows[BATCH][2];
	void (*call)(const struct input *input) = NULL;
	struct fixed_time_options options = { .size = sizeof(options) };
	uint32_t iterations[2], planted;
	uint64_t first_ns = ft_clock_monotonic(), first_tick = ft_x86_tsc();
	long samples;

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
	samples = strtol(argv[5], NULL, 10);
	planted = strtoul(argv[6], NULL, 10);
	options.wait = strcmp(argv[1], "sleep") ? FIXED_TIME_WAIT_SPIN : FIXED_TIME_WAIT_SLEEP;
	if (call == padded && fixed_time_create("loop", &options, &interval))
		errx(1, "%s", fixed_time_error());

	/* The first batch only warms up. */
	for (long done = -BATCH; done < samples; done += BATCH) {
		size_t kept = samples - done < BATCH ? samples - done : BATCH;

		draw(inputs, iterations, planted);
		for (int i = 0; i < BATCH; i++) {
			uint64_t start = ft_x86_tsc();

			call(&inputs[i]);
			/* A real delay, of about a cycle an iteration, which both classes enter. */
			if (planted)
				ft_x86_delay(FIGURE3_DELAY_MIN + inputs[i].planted);
			rows[i][1] = ft_x86_tsc() - start;
			rows[i][0] = inputs[i].class;
		}
		if (done >= 0 && fwrite(rows, sizeof(rows[0]), kept, stdout) != kept)
			err(1, "write");
	}
	fprintf(stderr, "%f\n",
		(double)(ft_x86_tsc() - first_tick) / (double)(ft_clock_monotonic() - first_ns));
	return 0;
}
