// SPDX-License-Identifier: MIT
/* Warm mode: a call that has missed no cache leaves early, and any other warms its tables. */
#include <alloca.h>

#include "core/base/clock.h"
#include "core/report/profile.h"
#include "mode.h"
#include "regions.h"

/* The TSC leaps only in a change of core or a stop by the hypervisor, and neither is this quick. */
#define SHORTEST_LEAP_NS 500

static bool applies(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_MODE] == FIXED_TIME_MODE_WARM;
}

static int enter(struct ft_thread *thread, const struct ft_plan *plan,
		 const struct ft_request *request)
{
	const struct fixed_time_interval *interval = plan->interval;
	uint8_t *evicted = &thread->nest.span.profile_tags[FT_TAG_EVICTED];

	(void)request;
	if (!interval->region_count)
		return ft_mode_refuse(
			plan, "its tables",
			ft_fail(EINVAL, "none is declared; call fixed_time_declare() first"));
	if (thread->nest.depth)
		return 0;
	thread->nest.span.even_out = NULL;
	/* An early exit has no time to count its work, and noise would then raise the budget. */
	ft_rise_repay(plan->rise, plan->value[FT_KEY_WARM_BUDGET], plan->budget_ns + 1);
	if (!plan->profiles)
		return 0;
	/* The mode has two times, so a profile's calls take turns at warm and cold tables. */
	*evicted = ft_status_calls(interval->index) % 2 == 0;
	if (*evicted)
		ft_regions_evict(interval);
	else
		ft_regions_load(interval);
	return 0;
}

/* Waits for the no-miss time. False if the call is too late for it. */
static bool leave_early(const struct ft_span *span)
{
	const struct ft_plan *plan = span->plan;
	uint64_t budget_ns =
		span->deadline.budget_ns - plan->budget_ns + plan->value[FT_KEY_WARM_BUDGET];
	uint64_t target = span->deadline.start + ft_ticks(budget_ns, ft_clock.rate), now;
	struct ft_deadline early;

	/* The slack is the spin's. A cache miss would fit in it, and show in the exit time. */
	ft_x86_drain();
	if (ft_clock_read() >= target)
		return false;
	now = ft_clock_spin(target);
	if (budget_ns <= SHORTEST_LEAP_NS)
		return now <= target + span->deadline.slack;
	early = span->deadline;
	early.budget_ns = budget_ns;
	early.extra_ns = early.prepaid = early.rung = 0;
	return ft_deadline_settle(&early, now, ft_clock_monotonic(), &(struct ft_events){ 0 }) &&
	       !early.rung;
}

static void end_work(struct ft_thread *thread)
{
	struct ft_span *span = &thread->nest.span;

	if (span->plan->profiles ? !span->profile_tags[FT_TAG_EVICTED] : leave_early(span)) {
		thread->link.page->noise_unspent = true;
		span->is_over = !span->plan->profiles;
		return;
	}
	ft_counters_of(span->plan->interval)->slow_exits++;
	ft_regions_load(span->plan->interval);
}

/* Not inlined, so that its return gives the stack back. */
static int __attribute__((noinline))
run_clear_of_tables(const struct ft_plan *plan, void (*work)(void *), void *arg)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	char *gap = alloca((here - plan->interval->stack_top) % FT_L1_WAY_SIZE);

	__asm__ volatile("" : : "r"(gap) : "memory");
	work(arg);
	__asm__ volatile("" : : "r"(gap) : "memory");
	return 0;
}

const struct ft_mode ft_mode_warm = {
	.applies = applies,
	.enter = enter,
	.end_work = end_work,
	.run = run_clear_of_tables,
};
