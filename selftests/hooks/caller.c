// SPDX-License-Identifier: MIT
/*
 * "caller SCENARIO" runs a scenario three times. It prints the shortest time in
 * nanoseconds and the number of calls that interval "test" has counted.
 */
#include "scenario.h"

#include <dlfcn.h>
#include <fixedtime.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define ROUNDS 3

extern const struct scenario __start_scenarios[], __stop_scenarios[];

static long long observed;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

void observe(void)
{
	if (!observed)
		observed = now();
}

/* The program does not link libfixedtime, like those that hooks are for. */
static unsigned long long counted_calls(void)
{
	typeof(fixed_time_lookup) *lookup = dlsym(RTLD_DEFAULT, "fixed_time_lookup");
	typeof(fixed_time_get_stats) *get_stats = dlsym(RTLD_DEFAULT, "fixed_time_get_stats");
	struct fixed_time_stats stats = { .size = sizeof(stats) };
	struct fixed_time_interval *interval;

	if (lookup && !lookup("test", &interval))
		get_stats(interval, &stats);
	return stats.calls;
}

int main(int argc, char **argv)
{
	const struct scenario *scenario = __start_scenarios;
	long long shortest = 0;

	while (scenario < __stop_scenarios && (argc != 2 || strcmp(scenario->name, argv[1]) != 0))
		scenario++;
	if (scenario == __stop_scenarios) {
		fputs("usage: caller SCENARIO\n", stderr);
		return 64;
	}
	for (int round = 0; round < ROUNDS; round++) {
		long long start = now();

		observed = 0;
		scenario->run();
		observe();
		if (!round || observed - start < shortest)
			shortest = observed - start;
	}
	printf("%lld %llu\n", shortest, counted_calls());
	return 0;
}
