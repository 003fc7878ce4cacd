// SPDX-License-Identifier: MIT
/* The sampling loop of "fixedtime selftest". selftest/sampling.py calls it once in each process. */
#include <time.h>

#include "channels.h"
#include "core/nest.h"
#include "core/base/x86.h"

#define PRIMING_RUNS 3

static const struct ft_channel *channel;
static struct fixed_time_interval *interval;
static struct ft_request request;

/* False if the channel is unknown, or does not fit a cache of @bytes or the memory. */
bool ft_selftest_choose(const char *name, size_t bytes)
{
	channel = ft_channel_find(name);
	return channel && (!channel->lay_out || channel->lay_out(bytes));
}

/*
 * Pads the work from now on. @level is required, so that a cleanse which cannot
 * reach the module is an error. @swept adds the sweep that interpreters get.
 */
int ft_selftest_protect(uint64_t budget_ns, unsigned int level, bool eager, bool swept)
{
	struct fixed_time_options options = {
		.size = sizeof(options),
		.flags = FIXED_TIME_KEEP_BUDGET | (eager ? FIXED_TIME_CLEANSE_EAGERLY : 0),
		.budget_ns = budget_ns,
		.require = level,
	};

	request.is_interpreted = swept;
	return fixed_time_create("fixedtime-selftest", &options, &interval);
}

static int call(size_t class)
{
	int error = interval ? ft_nest_open(interval, &request) : 0;

	if (error)
		return error;
	channel->work(class);
	return interval ? fixed_time_end(interval) : 0;
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/*
 * Makes one call for each of @classes. In nanoseconds, @calls receives the
 * length of each call, and @seen what the channel's observer has timed.
 */
int ft_selftest_sample(const uint8_t *classes, size_t count, double *calls, double *seen)
{
	double first_ns = now_ns(), tick_ns;
	uint64_t first_tick = ft_x86_tsc();

	for (size_t i = 0; i < count; i++) {
		uint64_t called, returned, observed;
		int error;

		for (int run = 0; channel->observe && run < PRIMING_RUNS; run++)
			channel->observe();
		ft_x86_drain();
		called = ft_x86_tsc();
		error = call(classes[i]);
		returned = ft_x86_tsc();
		if (channel->observe)
			channel->observe();
		observed = ft_x86_tsc();
		if (error)
			return error;
		calls[i] = (double)(returned - called);
		seen[i] = channel->observe ? (double)(observed - returned) : calls[i];
	}
	tick_ns = (now_ns() - first_ns) / (double)(ft_x86_tsc() - first_tick);
	for (size_t i = 0; i < count; i++) {
		calls[i] *= tick_ns;
		seen[i] *= tick_ns;
	}
	return 0;
}
