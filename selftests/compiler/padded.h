/* SPDX-License-Identifier: MIT */
/* Checks that a call to a FIXED_TIME function gives its result, in its interval and no sooner. */
#ifndef PADDED_H
#define PADDED_H

#include <err.h>
#include <fixedtime.h>
#include <stdio.h>
#include <time.h>

/* For the linter, which reads these programs without the plugin. */
#if defined(__clang_analyzer__) && !defined(FIXEDTIME_PLUGIN)
#undef FIXED_TIME
#define FIXED_TIME
#endif

#define BUDGET_NS 3000000

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/* Creates the interval if it is new. */
static inline uint64_t calls_of(const char *name)
{
	static struct fixed_time_options options;
	static struct fixed_time_stats stats;
	struct fixed_time_interval *interval;

	options.size = sizeof(options);
	options.budget_ns = BUDGET_NS;
	stats.size = sizeof(stats);
	if ((fixed_time_create(name, &options, &interval) && fixed_time_lookup(name, &interval)) ||
	    fixed_time_get_stats(interval, &stats))
		errx(1, "%s", fixed_time_error());
	return stats.calls;
}

#define EXPECT(name, condition)                                                            \
	do {                                                                               \
		uint64_t calls = calls_of(name), start = now_ns();                         \
                                                                                           \
		if (!(condition))                                                          \
			errx(1, "%s is false", #condition);                                \
		if (now_ns() - start < BUDGET_NS * 99ull / 100 || calls_of(name) == calls) \
			errx(1, "%s was not padded in [%s]", #condition, name);            \
		puts(name);                                                                \
	} while (0)

#endif
