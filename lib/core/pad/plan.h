/* SPDX-License-Identifier: MIT */
/*
 * A plan is an interval's settings at one moment. It never changes and is never
 * freed: a reload makes a new one, and calls that are open keep the old.
 */
#ifndef FT_PLAN_H
#define FT_PLAN_H

#include "core/base/ticks.h"
#include "rise.h"

#define FT_MAX_MODES 8

struct ft_span;

/* What a span tells its plan. It always does so before its last wait. */
enum ft_news {
	FT_TIMED, /* the work of a profiled span has ended */
	FT_BLOCKS, /* the interval has blocked often enough to lose its credit for a while */
	FT_LATE, /* once in a span, which has missed its deadline */
	FT_ROSE, /* that miss has raised the budget */
};

struct ft_plan {
	uint64_t budget_ns, per_unit_ns, penalty_ns, refill_ns;
	bool sleeps, absorbs, rises;
	bool spares_kernel; /* it makes no system call, however long its budget is */
	bool profiles; /* its spans are timed, and NOT padded */
	struct ft_rise *rise;
	void (*report)(const struct ft_span *span, enum ft_news news);

	/* The pad reads none of the rest. */
	struct fixed_time_interval *interval;
	const uint64_t *value; /* by enum ft_key */
	const struct ft_key_budgets *key_budgets; /* or NULL */
	const struct ft_mode *modes[FT_MAX_MODES + 1]; /* up to a NULL; a plain plan has none */
};

/* The budget of a call with this public length, before any rise. */
static inline uint64_t ft_plan_budget(const struct ft_plan *plan, uint64_t length)
{
	return ft_saturate((unsigned __int128)length * plan->per_unit_ns + plan->budget_ns);
}

#endif
