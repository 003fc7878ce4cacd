// SPDX-License-Identifier: MIT
/* Reports an interval's counters to the program, counts its late calls, and warns. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "status.h"

/* Stalls alone make a few calls in a hundred late. */
#define WARN_OVERTIMES 4
#define WARN_SHARE 4

int fixed_time_get_stats(const struct fixed_time_interval *interval, struct fixed_time_stats *out)
{
	const struct ft_status_interval *counters;
	struct fixed_time_stats stats;

	if (!interval || !out || out->size < offsetof(struct fixed_time_stats, overtimes))
		return ft_fail(EINVAL,
			       "fixed_time_get_stats: an argument is NULL, or size is not set");
	counters = ft_counters_of(interval);
	stats = (struct fixed_time_stats){ .size = out->size < sizeof(stats) ? out->size
									     : sizeof(stats),
					   .level = (uint32_t)counters->level,
					   .calls = ft_status_calls(interval->index),
					   .overtimes = counters->overtimes,
					   .violations = counters->violations,
					   .refusals = counters->refusals,
					   .slow_exits = counters->slow_exits,
					   .overruns = ft_lateness_of(interval)->overruns,
					   .stalls = ft_lateness_of(interval)->rule == FT_CREDITS
							     ? FIXED_TIME_STALLS_CREDIT
							     : FIXED_TIME_STALLS_ABSORB };
	for (int reason = 0; reason < FIXED_TIME_ABORT_REASONS; reason++)
		stats.aborts[reason] = counters->aborts[reason];
	memcpy(out, &stats, stats.size);
	return 0;
}

void ft_interval_count_late(const struct fixed_time_interval *interval, unsigned int rung,
			    bool overran)
{
	struct ft_status_lateness *lateness = ft_lateness_of(interval);
	uint64_t highest = lateness->highest_rung;

	while (rung > highest &&
	       !atomic_compare_exchange_weak(&lateness->highest_rung, &highest, rung))
		;
	ft_counters_of(interval)->overtimes++;
	lateness->overruns += overran;
	interval->family->overtimes++;
}

void ft_interval_note_rule(struct fixed_time_interval *interval, enum ft_stall_rule rule)
{
	if (ft_lateness_of(interval)->rule != rule)
		ft_lateness_of(interval)->rule = rule;
	if (rule >= FT_ABSORBS_BLOCKED && !interval->family->fallen_to)
		interval->family->fallen_to = rule;
}

void ft_interval_review(struct fixed_time_interval *interval)
{
	uint64_t overtimes = ft_counters_of(interval)->overtimes, calls;

	if (interval->family->fallen_to &&
	    ft_setting(interval, FT_KEY_STALLS) == FIXED_TIME_STALLS_CREDIT &&
	    !atomic_exchange(&interval->warned_of_fall, true))
		ft_warn("[%s] %s, so its budget must now absorb stalls; set stalls = absorb, and run \"fixedtime profile\"",
			interval->name,
			interval->family->fallen_to == FT_ABSORBS_BLOCKED
				? "has blocked"
				: "cannot read its CPU clock and /proc/thread-self");
	if (overtimes < WARN_OVERTIMES || interval->warned)
		return;
	calls = ft_status_calls(interval->index);
	if (overtimes * WARN_SHARE > calls && !atomic_exchange(&interval->warned, true))
		ft_warn("[%s] missed its deadline in %" PRIu64 " of %" PRIu64
			" calls, and each overtime leaks; raise its budget, or run \"fixedtime profile\"",
			interval->name, overtimes, calls);
}
