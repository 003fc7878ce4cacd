// SPDX-License-Identifier: MIT
/*
 * The sampling loops of "fixedtime selftest". The observer is the worker's own
 * thread, or another process. Processes take turns on one CPU by passing a byte
 * round a ring of pipes, which selftest/sampling.py lays.
 */
#include <errno.h>
#include <fixedtime.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "channels.h"
#include "core/base/x86.h"

#define PRIMING_RUNS 3

/* One call, in ticks of the TSC. */
struct row {
	uint64_t work, call, seen;
};

static const struct ft_channel *channel;
static struct fixed_time_interval *interval;

/* False if the channel is unknown, or does not fit a cache of @bytes or the memory. */
bool ft_selftest_choose(const char *name, size_t bytes)
{
	channel = ft_channel_find(name);
	return channel && (!channel->lay_out || channel->lay_out(bytes));
}

/* Pads the work from now on. @level is required, so that a cleanse cannot miss the module. */
int ft_selftest_protect(uint64_t budget_ns, unsigned int level, bool eager)
{
	struct fixed_time_options options = {
		.size = sizeof(options),
		.flags = FIXED_TIME_KEEP_BUDGET | (eager ? FIXED_TIME_CLEANSE_EAGERLY : 0),
		.budget_ns = budget_ns,
		.require = level,
	};

	return fixed_time_create("fixedtime-selftest", &options, &interval);
}

uint64_t ft_selftest_ticks(void)
{
	return ft_x86_tsc();
}

static int call(size_t class, struct row *row)
{
	uint64_t called = ft_x86_tsc(), began;
	int error = interval ? fixed_time_begin(interval) : 0;

	if (error)
		return error;
	began = ft_x86_tsc();
	channel->work(class);
	row->work = ft_x86_tsc() - began;
	error = interval ? fixed_time_end(interval) : 0;
	row->call = ft_x86_tsc() - called;
	return error;
}

static void prime(void)
{
	for (int run = 0; channel->observe && run < PRIMING_RUNS; run++)
		channel->observe();
	ft_x86_drain();
}

static uint64_t probe(void)
{
	uint64_t start;

	if (channel->settle)
		channel->settle();
	start = ft_x86_tsc();
	channel->observe();
	return ft_x86_tsc() - start;
}

/* Makes one call for each of @classes, and observes each from the same thread. */
int ft_selftest_sample(const uint8_t *classes, struct row *rows, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int error;

		prime();
		error = call(classes[i], &rows[i]);
		if (error)
			return error;
		rows[i].seen = channel->observe ? probe() : rows[i].call;
	}
	return 0;
}

/* Both are false once the neighbour in the ring has ended. */
static bool await_turn(int in)
{
	char byte;

	return TEMP_FAILURE_RETRY(read(in, &byte, 1)) == 1;
}

static bool pass_turn(int out)
{
	return write(out, "", 1) == 1;
}

/* The worker's place in a ring. */
int ft_selftest_work(const uint8_t *classes, struct row *rows, size_t count, int in, int out)
{
	for (size_t i = 0; i < count && await_turn(in); i++) {
		int error = call(classes[i], &rows[i]);

		if (error || !pass_turn(out))
			return error;
	}
	return 0;
}

/* The observer's place, where the ring starts. */
int ft_selftest_observe(struct row *rows, size_t count, int in, int out)
{
	for (size_t i = 0; i < count; i++) {
		prime();
		if (!pass_turn(out) || !await_turn(in))
			return -EPIPE;
		rows[i].seen = probe();
	}
	return 0;
}

/*
 * A place between the worker and the observer. The kernel issues an IBPB when it
 * switches to or from a process that has asked for this. If the worker asked,
 * the barrier would come before the work too, and wipe what the observer primed.
 */
int ft_selftest_barrier(int in, int out)
{
	if (prctl(PR_SET_SPECULATION_CTRL, PR_SPEC_INDIRECT_BRANCH, PR_SPEC_DISABLE, 0, 0))
		return -errno;
	while (await_turn(in) && pass_turn(out))
		;
	return 0;
}
