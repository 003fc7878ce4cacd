// SPDX-License-Identifier: MIT
/*
 * Opens and closes an interval for Python code, so that the pad looks to other
 * threads as the work does.
 *
 * While the work keeps the GIL, so does the pad, and other threads learn nothing.
 * If the work of even one class releases it, that same pad would set the classes
 * a whole budget apart. Such an interval leaves the GIL alone for good, and other
 * threads see just what they saw of the work before it was protected.
 */
#include "call.h"

#include "core/private.h"
#include "core/policy/settings.h"

/*
 * A call that outlasts its reservation may have been stalled and then robbed of
 * the GIL, which says nothing about its work. So it takes a few of those.
 */
#define CONVINCED 4

struct call {
	const struct fixed_time_interval *outermost;
	unsigned int depth;
	bool is_reserved;
	uint64_t reserved_until_ns;
};

static __thread struct call current;

/* By the interval's index: the evidence that its work releases the GIL, which guards this. */
static uint8_t releases[FT_MAX_INTERVALS];

static uint64_t budget_of(const struct fixed_time_interval *interval, uint64_t length)
{
	unsigned __int128 ns = (unsigned __int128)length * ft_setting(interval, FT_KEY_PER_UNIT) +
			       ft_setting(interval, FT_KEY_BUDGET);

	return ns < FT_MAX_TIME_NS ? (uint64_t)ns : FT_MAX_TIME_NS;
}

static bool keeps_gil(const struct fixed_time_interval *interval)
{
	return ft_gil_is_known() && releases[interval->index] < CONVINCED &&
	       ft_setting(interval, FT_KEY_STALLS) != FIXED_TIME_STALLS_ABSORB;
}

static void unreserve(void)
{
	if (current.is_reserved)
		ft_gil_unreserve();
	current.is_reserved = false;
}

const struct fixed_time_interval *ft_call_outermost(void)
{
	return current.depth ? current.outermost : NULL;
}

int ft_call_begin(struct fixed_time_interval *interval, uint64_t length)
{
	int error;

	if (!current.depth) {
		current.outermost = interval;
		current.is_reserved = keeps_gil(interval);
		if (current.is_reserved)
			current.reserved_until_ns = ft_gil_reserve(budget_of(interval, length));
		ft_gil_mark();
	}
	error = ft_swept_begin(interval, length);
	if (!error)
		current.depth++;
	else if (!current.depth)
		unreserve();
	return error;
}

static void note_release(const struct fixed_time_interval *interval)
{
	if (releases[interval->index] < CONVINCED)
		releases[interval->index] +=
			ft_gil_now_ns() < current.reserved_until_ns ? CONVINCED : 1;
	/* Sooner or later it will wait for the GIL, and a profile must not depend on seeing that. */
	if (releases[interval->index] >= CONVINCED && ft_gil_is_shared())
		ft_interval_blocked();
}

static int pad(struct fixed_time_interval *interval)
{
	PyThreadState *own;
	int error;

	if (ft_gil_was_released())
		note_release(interval);
	else if (current.is_reserved)
		return ft_swept_end(interval);
	unreserve();
	/* The wait to get it back comes after the deadline, and so cannot make the call late. */
	own = PyEval_SaveThread();
	error = ft_swept_end(interval);
	PyEval_RestoreThread(own);
	return error;
}

int ft_call_end(struct fixed_time_interval *interval)
{
	int error = current.depth == 1 && interval ? pad(interval) : ft_swept_end(interval);

	/* After any other error the interval is closed. */
	if (error != -EINVAL && current.depth && !--current.depth)
		unreserve();
	return error;
}
