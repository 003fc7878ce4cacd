// SPDX-License-Identifier: MIT
/*
 * The end of an interval in an interpreter or a virtual machine.
 *
 * The runtime's own instructions lie between the pad and the caller, and run
 * faster or slower for what the work left in the caches and predictors. So the
 * binding evens that out shortly before the deadline. An interpreter's way out
 * is long and full of loads and branches, and gets a sweep of the L1 caches and
 * the predictors. A compiled one is short, and the binding can rehearse it.
 */
#include <errno.h>
#include <pthread.h>

#include "core/base/clock.h"
#include "private.h"
#include "core/report/profile.h"
#include "core/modes/sweep.h"
#include "thread.h"
#include "core/base/x86.h"

/* The sweep is timed at its fastest, with its buffer in the L2. */
#define SWEEP_MARGIN 2

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint64_t allowance_ns; /* 0 if there is no buffer */

static void sweep(void)
{
	ft_sweep_l1();
	ft_x86_displace_branches();
}

static void calibrate(void)
{
	if (!ft_sweep_l1_init())
		allowance_ns = 1 + SWEEP_MARGIN * ft_ns(ft_clock_cost(sweep), ft_clock.rate);
}

/* The sweep gets time of its own, so that the budget stays the work's. */
int ft_swept_begin(struct fixed_time_interval *interval, uint64_t length)
{
	/* Once there is an interval, there is a clock. */
	if (interval && (pthread_once(&once, calibrate) || !allowance_ns))
		return ft_fail(
			ENOMEM,
			"[%s] cannot map its buffer for the L1 cache; raise the limits on memory",
			interval->name);
	return ft_interval_begin(interval, length, allowance_ns);
}

/* Ends the work. False if no pad follows, or if warm mode wants to leave early. */
static bool pads_fully(const struct fixed_time_interval *interval)
{
	return ft_interval_end_work(interval) &&
	       ft_setting(interval, FT_KEY_MODE) != FIXED_TIME_MODE_WARM;
}

int ft_swept_end(struct fixed_time_interval *interval)
{
	if (!pads_fully(interval))
		return fixed_time_end(interval);
	/* A profile sweeps too, so that it times work that starts as cold as it will. */
	if (ft_profiles(interval))
		sweep();
	else
		ft_pad_approach(&ft_self.call.pad, &ft_self.link, allowance_ns, sweep);
	return fixed_time_end(interval);
}

void ft_rehearse_end(const struct fixed_time_interval *interval)
{
	if (pads_fully(interval) && !ft_profiles(interval))
		ft_pad_approach(&ft_self.call.pad, &ft_self.link, 0, NULL);
}

uint64_t ft_interval_left_ns(const struct fixed_time_interval *interval)
{
	if (!pads_fully(interval) || ft_profiles(interval))
		return 0;
	return ft_pad_left_ns(&ft_self.call.pad, &ft_self.link);
}

void ft_interval_excuse(uint64_t lead_ns)
{
	struct ft_open_call *call = &ft_self.call;

	if (call->depth && call->work_ended && !ft_profiles(call->outermost))
		ft_pad_excuse(&call->pad, lead_ns + allowance_ns);
}
