/* SPDX-License-Identifier: MIT */
/* Helpers for tests that make real calls. They assert only what a busy machine cannot upset. */
#ifndef CALLS_H
#define CALLS_H

#include <errno.h>
#include <fixedtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "expect.h"

#define MS 1000000ULL

#define CREATE(name, ...) \
	create(name, (struct fixed_time_options){ sizeof(struct fixed_time_options), __VA_ARGS__ })

static inline struct fixed_time_interval *create(const char *name,
						 struct fixed_time_options options)
{
	struct fixed_time_interval *interval;

	if (fixed_time_create(name, &options, &interval))
		expect(0, fixed_time_error(), __FILE__, __LINE__);
	return interval;
}

static inline void spin(uint64_t ns)
{
	uint64_t end = ft_clock_monotonic() + ns;

	while (ft_clock_monotonic() < end)
		;
}

/* By the CPU clock, since a wait for the CPU is credited and would make no call late. */
static inline void compute_for(uint64_t ns)
{
	uint64_t end = ns ? ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns : 0;

	while (end && ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		;
}

static inline uint64_t timed_call(struct fixed_time_interval *interval, uint64_t work_ns)
{
	uint64_t start = ft_clock_monotonic();

	EXPECT(!fixed_time_begin(interval));
	compute_for(work_ns);
	EXPECT(!fixed_time_end(interval));
	return ft_clock_monotonic() - start;
}

static inline struct fixed_time_stats stats(const struct fixed_time_interval *interval)
{
	struct fixed_time_stats out = { .size = sizeof(out) };

	EXPECT(!fixed_time_get_stats(interval, &out));
	return out;
}

static inline void expect_success_of(pid_t child)
{
	int status = -1;

	EXPECT(waitpid(child, &status, 0) == child);
	EXPECT(status == 0);
}

#endif
