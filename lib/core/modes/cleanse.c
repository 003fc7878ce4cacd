// SPDX-License-Identifier: MIT
/* The sweeps that a call may carry: "cleanse = eager", and the short one for an interpreter. */
#include <pthread.h>

#include "core/base/clock.h"
#include "core/pad/tlb.h"
#include "core/report/status.h"
#include "mode.h"
#include "sweep.h"

/* The short sweep is timed at its fastest, with its buffer in the L2. */
#define SWEEP_MARGIN 2

/* A rehearsal starts cold, so it is given this many times the time of the real thing. */
#define REHEARSAL_FACTOR 6

static bool is_eager(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_CLEANSE];
}

static int check(struct ft_thread *thread, const struct ft_plan *plan)
{
	(void)thread;
	(void)plan;
	return ft_sweep_init();
}

/*
 * The library's sweep starts at a fixed time. The wait that follows a sweep lets its
 * effect fade, and right after the work that wait would follow the work's length.
 */
static void plan_sweep(struct ft_span *span, struct ft_link_page *page)
{
	ft_sweep_warn_if_partial();
	/* A fork copies the page tables of neither TLB's sweep, and the faults would outlast a pad. */
	if (!page->tlb_prepared)
		page->tlb_sweep_ns = ft_tlb_prepare();
	if (!page->itlb_prepared)
		ft_sweep_itlb();
	page->tlb_prepared = page->itlb_prepared = true;
	span->even_out = ft_sweep_unprivileged;
	span->even_out_ns = (uint32_t)ft_sweep_ns();
	span->rehearsal_ns = 0;
	if (span->plan->sleeps)
		span->deadline.extra_ns += ft_sweep_ns();
}

/* The cleanse gets time of its own, so that the budget stays the work's. */
static int enter(struct ft_thread *thread, const struct ft_plan *plan,
		 const struct ft_request *request)
{
	struct ft_span *span = &thread->nest.span;

	(void)request;
	if (thread->nest.depth)
		return is_eager(span->plan)
			       ? 0
			       : ft_mode_refuse_nested(thread, plan, "cleanse = eager");
	if (thread->link.page->counters)
		span->deadline.extra_ns += thread->link.page->cleanse_ns;
	else
		plan_sweep(span, thread->link.page);
	return 0;
}

/* The shared pages outlive the descriptor, so nothing else shows that the program has closed it. */
static void report_weak_cleanse(struct ft_nest *nest)
{
	const struct ft_plan *plan = nest->span.plan;
	uint64_t level =
		atomic_exchange(&ft_counters_of(plan->interval)->level, FIXED_TIME_LEVEL_PADDING);

	ft_error_set(
		"[%s] has only been swept from user space, as it cannot reach the module; keep its descriptor open, and let ioctl through any seccomp filter",
		plan->interval->name);
	if (plan->value[FT_KEY_REQUIRE] > FIXED_TIME_LEVEL_PADDING)
		nest->work_error = -EIO;
	else if (level > FIXED_TIME_LEVEL_PADDING)
		ft_warn("%s", fixed_time_error());
}

/* A sleeper sweeps here as well, since others run on its core during the wait. */
static void cleanse(struct ft_thread *thread)
{
	const struct ft_span *span = &thread->nest.span;

	if (span->even_out == ft_sweep_unprivileged && !span->plan->sleeps)
		return;
	/* A profile leaves the sweep out, but its next call must start as cold as a padded one. */
	if (span->plan->profiles)
		ft_span_end_work(&thread->nest.span);
	if (!ft_sweep(&thread->link) && !thread->nest.work_error)
		report_weak_cleanse(&thread->nest);
}

const struct ft_mode ft_mode_cleanse = {
	.applies = is_eager,
	.check = check,
	.enter = enter,
	.end_work = cleanse,
};

/*
 * An interpreter's own instructions lie between the pad and the caller. They are many, and run
 * faster or slower for what the work left in the L1 caches and the predictors.
 */
static void sweep_for_interpreter(void)
{
	ft_sweep_l1();
	ft_x86_displace_branches();
}

static uint32_t interpreter_ns; /* 0 if there is no buffer */

static void calibrate(void)
{
	if (!ft_sweep_l1_init())
		interpreter_ns = 1 + SWEEP_MARGIN * ft_ns(ft_clock_cost(sweep_for_interpreter),
							  ft_clock.rate);
}

int ft_mode_interpreted(struct ft_span *span)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (pthread_once(&once, calibrate) || !interpreter_ns)
		return ft_fail(
			ENOMEM,
			"[%s] cannot map its buffer for the L1 cache; raise the limits on memory",
			span->plan->interval->name);
	span->even_out = sweep_for_interpreter;
	span->even_out_ns = interpreter_ns;
	span->rehearsal_ns = REHEARSAL_FACTOR * interpreter_ns;
	return 0;
}
