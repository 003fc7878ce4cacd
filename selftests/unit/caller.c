// SPDX-License-Identifier: MIT
/*
 * Calls intervals of the policy. Each input line is "NAME COUNT WORK_NS LENGTH";
 * the answer is the shortest call in nanoseconds, or the error. Work of a negative
 * length sleeps.
 */
#include <fixedtime.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"

/* By the CPU clock, since a wait for the CPU is credited and would make no call late. */
static void work(long ns)
{
	uint64_t end = ns > 0 ? ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) + (uint64_t)ns : 0;

	if (ns < 0)
		nanosleep(&(struct timespec){ .tv_nsec = -ns }, NULL);
	while (end && ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		;
}

static int serve(const char *name, char *numbers)
{
	uint64_t count = strtoull(numbers, &numbers, 10);
	long work_ns = strtol(numbers, &numbers, 10);
	uint64_t length = strtoull(numbers, NULL, 10), shortest = UINT64_MAX;
	struct fixed_time_interval *interval;
	int error = fixed_time_lookup(name, &interval);

	while (!error && count--) {
		uint64_t start = ft_clock_monotonic(), took;

		error = fixed_time_begin_length(interval, length);
		if (error)
			break;
		work(work_ns);
		error = fixed_time_end(interval);
		took = ft_clock_monotonic() - start;
		shortest = took < shortest ? took : shortest;
	}
	if (error)
		printf("%s %s\n", strerrorname_np(-error), fixed_time_error());
	else
		printf("%" PRIu64 "\n", shortest);
	return error;
}

int main(void)
{
	char line[512], *rest;
	int failed = 0;

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		const char *name = strtok_r(line, " ", &rest);

		failed |= serve(name, rest) != 0;
	}
	return failed;
}
