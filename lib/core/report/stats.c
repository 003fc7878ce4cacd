// SPDX-License-Identifier: MIT
/* Counts an interval's calls, logs what its spans report, and gives the program its counters. */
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
					   .overruns = counters->overruns,
					   .stalls = counters->rule == FT_CREDITS
							     ? FIXED_TIME_STALLS_CREDIT
							     : FIXED_TIME_STALLS_ABSORB };
	for (int reason = 0; reason < FIXED_TIME_ABORT_REASONS; reason++)
		stats.aborts[reason] = counters->aborts[reason];
	memcpy(out, &stats, stats.size);
	return 0;
}

static void copy_rise(const struct fixed_time_interval *interval)
{
	struct ft_status_interval *counters = ft_counters_of(interval);
	const struct ft_rise *rise = &interval->shared->rise;

	if (counters->rungs != rise->rungs)
		counters->rungs = rise->rungs;
	if (counters->raises != rise->raises)
		counters->raises = rise->raises;
}

void ft_status_count_call(const struct fixed_time_interval *interval, unsigned int shard,
			  enum fixed_time_level level)
{
	_Atomic uint64_t *lowest = &ft_counters_of(interval)->level;
	uint64_t known = *lowest;

	while ((!known || level < known) && !atomic_compare_exchange_weak(lowest, &known, level))
		;
	ft_status->calls[shard][interval->index]++;
	copy_rise(interval);
}

static void count_late(const struct ft_span *span)
{
	struct fixed_time_interval *interval = span->plan->interval;
	struct ft_status_interval *counters = ft_counters_of(interval);
	volatile struct fixedtime_control *control =
		span->credit.page ? span->credit.page->control : NULL;
	uint64_t highest = counters->highest_rung, overtimes = ++counters->overtimes, calls;

	while (span->deadline.rung > highest &&
	       !atomic_compare_exchange_weak(&counters->highest_rung, &highest,
					     span->deadline.rung))
		;
	counters->overruns += span->overran;
	interval->shared->overtimes++;
	if (control) {
		control->overruns += span->overran;
		control->overtimes++;
	}

	if (span->plan->rises || overtimes < WARN_OVERTIMES || interval->warned_of_lateness)
		return;
	calls = ft_status_calls(interval->index);
	if (overtimes * WARN_SHARE > calls && !atomic_exchange(&interval->warned_of_lateness, true))
		ft_warn("[%s] missed its deadline in %" PRIu64 " of %" PRIu64
			" calls, and each overtime leaks; raise its budget, or remove rise = no",
			interval->name, overtimes, calls);
}

static void log_rise(const struct ft_span *span)
{
	const struct ft_plan *plan = span->plan;
	union ft_rungs rungs = { plan->rise->rungs };
	unsigned int size = ft_size_class(span->length);
	char written[32], now[32];

	copy_rise(plan->interval);
	ft_value_format(FT_KEY_BUDGET, plan->budget_ns, written, sizeof(written));
	ft_value_format(FT_KEY_BUDGET, plan->budget_ns << rungs.of_size[size], now, sizeof(now));
	ft_warn("[%s] overran, so its budget%s has risen to %s for %" PRIu64
		" s or more; if this recurs, raise the %s in its policy",
		plan->interval->name, size ? " for large requests" : "", now,
		ft_rungs_hold_s(rungs, plan->budget_ns), written);
}

static void note_blocks(const struct ft_plan *plan)
{
	ft_status_note_rule(plan->interval, FT_ABSORBS_BLOCKED);
	if (plan->value[FT_KEY_STALLS] == FIXED_TIME_STALLS_CREDIT &&
	    !atomic_exchange(&plan->interval->warned_of_blocks, true))
		ft_warn("[%s] has blocked, so its budget must absorb stalls until that stops; set stalls = absorb, and run \"fixedtime profile\"",
			plan->interval->name);
}

void ft_status_report(const struct ft_span *span, enum ft_news news)
{
	if (news == FT_LATE)
		count_late(span);
	else if (news == FT_ROSE)
		log_rise(span);
	else
		note_blocks(span->plan);
}
