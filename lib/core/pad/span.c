// SPDX-License-Identifier: MIT
/* The steps of a span. Every way of protecting a call ends up here. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "core/base/clock.h"
#include "span.h"
#include "tlb.h"

/* A wake-up from idle, beyond the timer slack. */
#define WAKE_UP_NS 250000
#define DEFAULT_TIMER_SLACK_NS 50000

/* From here up, most of a sweep of the TLB fits in a budget's headroom. */
#define SWEPT_BUDGET_NS 500000

/* Enough for a begin's two system calls, and for a long call to leave the next one's begin cold. */
#define PREPARATION_NS 5000
#define PREPARATION_SHIFT 7
#define LONGEST_PREPARATION_NS 1000000

/* A long wait leaves the code between the deadline and the stages cold, so it gets more time. */
#define TAIL_SHIFT 8
#define LONGEST_TAIL_NS 3000

/* Long enough for a few cache and TLB misses. */
#define REFRESH_LEAD_NS 5000
#define REFRESH_STACK 1024
#define REFRESH_CODE 512

/* Twice the return addresses of ft_x86_forget_returns(). */
#define WAY_OUT_STACK 1024

/* In ticks. */
static uint64_t slack, refresh_lead;

void ft_pad_init(void)
{
	refresh_lead = ft_ticks(REFRESH_LEAD_NS, ft_clock.rate) + 8 * ft_clock.read_cost;
	slack = 4 * ft_clock.read_cost + ft_clock.step;
	ft_stages_init();
}

static uint64_t ticks(uint64_t ns)
{
	return ft_ticks(ns, ft_clock.rate);
}

/* The tick that lies @ahead of the target. */
static uint64_t before_target(const struct ft_span *span, uint64_t ahead)
{
	return span->deadline.target - MIN(ahead, span->deadline.target);
}

static uint64_t way_out_length(const struct ft_span *span)
{
	return refresh_lead +
	       ticks((uint64_t)span->rehearsal_ns + span->tlb_sweep_ns + span->even_out_ns);
}

/*
 * The window is where a span must be seen with its work done. A credited thread gets back
 * what it loses, and so meets even a narrow one. When any other has the CPU follows
 * whether its work slept; the ladder would multiply that, so it gets half of its budget.
 */
static void size_window(struct ft_span *span)
{
	struct ft_deadline *deadline = &span->deadline;
	unsigned int shift = span->credit.rule == FT_CREDITS ? FT_HEADROOM_SHIFT : 1;

	if (span->credit.clocked)
		deadline->window =
			ticks(MAX(ft_deadline_allowed_ns(deadline) >> shift, span->tlb_sweep_ns));
}

void ft_span_init(struct ft_span *span, const struct ft_plan *plan, uint64_t length)
{
	memset(span, 0, offsetof(struct ft_span, noise));
	span->plan = plan;
	span->length = length;
	span->deadline.budget_ns = ft_plan_budget(plan, length);
}

/* Makes a long budget's headroom large enough for the sweep. */
static void prepare_tlb_sweep(struct ft_span *span, struct ft_link_page *page)
{
	uint64_t headroom_ns = span->deadline.budget_ns >> FT_HEADROOM_SHIFT;

	if (!page->tlb_prepared)
		page->tlb_sweep_ns = ft_tlb_prepare();
	page->tlb_prepared = true;
	span->tlb_sweep_ns = (uint32_t)page->tlb_sweep_ns;
	span->deadline.extra_ns += page->tlb_sweep_ns - MIN(page->tlb_sweep_ns, headroom_ns);
}

/* Takes the shared rung, if that is higher than the span's own. */
static void follow_rise(struct ft_span *span)
{
	const struct ft_plan *plan = span->plan;
	uint64_t rungs = plan->rise->rungs;
	unsigned int rung;

	if (rungs == span->rungs_seen || !plan->rises)
		return;
	span->rungs_seen = rungs;
	rung = ft_rise_rung(plan->rise, plan->budget_ns, ft_size_class(span->length),
			    ft_clock_monotonic());
	if (rung <= span->deadline.rung)
		return;
	span->deadline.rung = span->shared_rung = MIN(rung, FT_TOP_RUNG);
	span->is_evened = false;
	size_window(span);
}

/*
 * The time that a begin takes shows how cold the call before has left the caches. So it
 * counts towards the budget, as far as the headroom takes it.
 */
static uint64_t most_prepaid(const struct ft_deadline *deadline)
{
	uint64_t ns = PREPARATION_NS + (deadline->budget_ns >> PREPARATION_SHIFT);

	return ticks(
		MIN(MIN(ns, LONGEST_PREPARATION_NS), deadline->budget_ns >> FT_HEADROOM_SHIFT));
}

void ft_span_begin(struct ft_span *span, struct ft_link_page *page, uint64_t entry)
{
	const struct ft_plan *plan = span->plan;
	struct ft_deadline *deadline = &span->deadline;
	struct ft_credit *credit = &span->credit;
	uint64_t prepayable = most_prepaid(deadline);
	bool is_long;

	span->spare_rungs = FT_MOST_RUNGS_FOR_A_CALL;
	follow_rise(span);
	/* A short budget that has risen earns credit too, or mere stalls would go on raising it. */
	is_long = ft_deadline_allowed_ns(deadline) > FT_SHORT_BUDGET_NS && !plan->spares_kernel;
	/* At the exclusive level, the sweep's addresses would count as locked memory. */
	if (is_long && deadline->budget_ns >= SWEPT_BUDGET_NS && !page->exclusive &&
	    !plan->profiles)
		prepare_tlb_sweep(span, page);
	deadline->rate = ft_clock.rate;
	deadline->slack = slack;
	deadline->extra_ns += span->even_out_ns;
	deadline->penalty_ns = plan->penalty_ns;
	deadline->refill_ns = plan->refill_ns;
	deadline->lead = refresh_lead + ticks(span->even_out_ns);

	credit->page = span->is_deferred ? NULL : page;
	credit->clocked = plan->profiles ? !plan->spares_kernel : is_long && credit->page;
	credit->rule = credit->page ? ft_credit_rule(plan, credit->clocked, page->counters)
				    : FT_ABSORBS_BY_POLICY;
	if (credit->rule != FT_ABSORBS_BY_POLICY)
		ft_credit_start(credit);
	size_window(span);

	/* Last, since after a leap of the TSC the budget counts from this reading. */
	deadline->start_ns = ft_clock_monotonic();
	ft_credit_start_counting(credit);
	deadline->start = ft_clock_read();
	deadline->prepaid = (uint32_t)MIN(deadline->start - entry, prepayable);
	ft_deadline_arm(deadline);
	/*
	 * A reading of the CPU clock may hand the CPU to a neighbour whose turn has come, and that
	 * follows whether the call before slept. Where no credit can ever be due, it can wait.
	 */
	if (credit->rule == FT_ABSORBS_BY_POLICY)
		ft_credit_start(credit);
}

void ft_span_extend(struct ft_span *span, uint64_t ns)
{
	span->deadline.budget_ns += ns;
	size_window(span);
	ft_deadline_arm(&span->deadline);
}

/*
 * The way out goes deeper than the wait does. In a new thread or after a fork, that could
 * fault at the deadline, and only if the work had not been as deep.
 */
static __attribute__((noinline)) void fault_in_stack(void)
{
	char room[WAY_OUT_STACK];

	*(volatile char *)room = 0;
	__asm__ volatile("" : : "r"(room)); /* or the compiler may keep only that byte */
}

void ft_span_end_work(struct ft_span *span)
{
	const struct ft_plan *plan = span->plan;

	if (span->work_end || span->is_over)
		return;
	fault_in_stack();
	ft_x86_drain();
	span->work_end = ft_clock_read();
	if (plan->profiles) {
		plan->report(span, FT_TIMED);
		span->is_over = true;
		return;
	}
	if (ft_credit_end_work(&span->credit, plan, span->deadline.start_ns))
		plan->report(span, FT_BLOCKS);
	ft_rise_repay(plan->rise, span->work_end - span->deadline.start,
		      span->deadline.target - span->deadline.start);
}

/* Time for which the work was kept from a CPU is a stall's, but time that it blocked is its own. */
static bool overran(struct ft_span *span, uint64_t allowed_ns, uint64_t now_ns)
{
	if (!span->work_end || span->credit.blocked)
		return true;
	ft_credit_measure(&span->credit, now_ns - span->deadline.start_ns);
	return span->work_end - span->deadline.start + span->deadline.prepaid >
	       ticks(allowed_ns + span->credit.away_ns);
}

/*
 * The span has climbed from a rung that gave it @allowed_ns. If its work was over by then,
 * a stall in the wait has done that to a call of any secret, and the budget stays.
 */
static void note_climb(struct ft_span *span, uint64_t allowed_ns, uint64_t now_ns)
{
	const struct ft_plan *plan = span->plan;
	bool missed = !span->work_end ||
		      span->work_end + ticks(span->even_out_ns) > span->deadline.missed;
	struct ft_miss miss = { ft_size_class(span->length),
				MIN(span->deadline.rung, span->shared_rung + span->spare_rungs),
				allowed_ns };
	enum ft_verdict verdict = FT_COVERED;

	span->is_evened = false;
	size_window(span);
	if (missed && plan->rises && span->spare_rungs)
		verdict = ft_rise_miss(plan->rise, plan->budget_ns, miss, now_ns);
	if (verdict == FT_PARDONED)
		span->spare_rungs = 0;
	if (verdict == FT_RISEN) {
		span->spare_rungs -= miss.rung - span->shared_rung;
		span->shared_rung = miss.rung;
	}
	if (!span->is_late) {
		span->is_late = true;
		span->overran = missed && overran(span, allowed_ns, now_ns);
		plan->report(span, FT_LATE);
	}
	if (verdict == FT_RISEN)
		plan->report(span, FT_ROSE);
}

/* Brings the deadline up to date at tick @now, before @now_ns. True if the call may leave. */
static bool settle(struct ft_span *span, uint64_t now, uint64_t now_ns, bool claims)
{
	struct ft_deadline *deadline = &span->deadline;
	struct ft_events events;
	uint64_t allowed_ns;
	uint8_t climbs = deadline->climbs;
	bool is_due;

	follow_rise(span);
	allowed_ns = ft_deadline_allowed_ns(deadline);
	if (claims)
		ft_credit_claim(&span->credit, now_ns - deadline->start_ns, allowed_ns);
	events = ft_credit_earned(&span->credit);
	is_due = ft_deadline_settle(deadline, now, now_ns, &events);
	if (deadline->climbs == climbs)
		return is_due;
	/* Reports take time, so the clock must be read again. */
	note_climb(span, allowed_ns, now_ns);
	return false;
}

/* It looks a headroom ahead, since other spans set out on their way before their deadlines. */
uint64_t ft_span_watch(struct ft_span *span)
{
	struct ft_deadline *deadline = &span->deadline;
	uint64_t ahead_ns = ft_deadline_allowed_ns(deadline) >> FT_HEADROOM_SHIFT;
	uint64_t now = ft_clock_read();

	if (span->work_end || span->plan->profiles)
		return now + FT_FOREVER;
	settle(span, now + ticks(ahead_ns), ft_clock_monotonic() + ahead_ns, true);
	deadline->climbs = 0;
	deadline->punctual = false;
	ahead_ns = ft_deadline_allowed_ns(deadline) >> FT_HEADROOM_SHIFT;
	return MAX(before_target(span, ticks(ahead_ns)) + slack, now) + 1;
}

/*
 * An event loop is late for its own reasons, so a span whose work it has seen to end in time
 * cannot climb. It is given the whole of its way out, however late it is woken.
 */
static void poll_deferred(struct ft_span *span, uint64_t now)
{
	struct ft_deadline *deadline = &span->deadline;

	follow_rise(span);
	ft_deadline_arm(deadline);
	deadline->lead = way_out_length(span);
	deadline->window = FT_FOREVER;
	if (deadline->punctual && now + deadline->lead > deadline->target)
		deadline->extra_ns += ft_ns(now + deadline->lead - deadline->target, ft_clock.rate);
	settle(span, now, ft_clock_monotonic(), true);
}

bool ft_span_poll(struct ft_span *span, uint64_t now, uint64_t *due)
{
	struct ft_deadline *deadline = &span->deadline;
	bool must_be_seen;

	*due = 0;
	if (span->is_over || span->is_evened)
		return true;
	if (span->is_deferred)
		poll_deferred(span, now);
	else if (deadline->window && !deadline->punctual &&
		 now >= before_target(span, deadline->lead + deadline->window))
		settle(span, now, ft_clock_monotonic(), true);

	*due = before_target(span, deadline->lead + deadline->window);
	must_be_seen = deadline->window && !deadline->punctual && now < *due;
	if (!must_be_seen)
		*due = before_target(span, way_out_length(span));
	return !must_be_seen;
}

/* Displaces what the work has left in the TLB, and in whatever else the owner's return needs. */
static void even_out(struct ft_span *span)
{
	uint64_t lead = refresh_lead + ticks(span->even_out_ns);
	uint64_t sweep_start = before_target(span, lead + ticks(span->tlb_sweep_ns));
	void (*owners_part)(void) = span->even_out;

	if (span->is_evened || (!owners_part && !span->tlb_sweep_ns))
		return;
	span->is_evened = true;
	span->even_out = NULL;
	/* A long wait leaves it cold, and too slow for its time. */
	if (owners_part && span->rehearsal_ns &&
	    ft_clock_read() + ticks(span->rehearsal_ns - span->even_out_ns) < sweep_start)
		owners_part();
	ft_clock_spin(sweep_start);
	if (span->tlb_sweep_ns)
		ft_tlb_sweep(before_target(span, lead));
	ft_clock_spin(before_target(span, lead));
	if (owners_part)
		owners_part();
}

/*
 * What the return needs was last used when the work ended, and interrupts and
 * the SMT sibling have worn it away since: the shorter the work, the slower the
 * return. So shortly before a distant target, fetch the stack and the caller's
 * code again, and leave the return predictor equally wrong for every call.
 */
static void refresh_return(const struct ft_span *span)
{
	if (span->deadline.target - span->deadline.start < 2 * refresh_lead)
		return;
	ft_clock_spin(before_target(span, refresh_lead));
	ft_x86_prefetch((uintptr_t)__builtin_frame_address(0), REFRESH_STACK);
	ft_x86_prefetch(span->caller - FT_CACHE_LINE, REFRESH_CODE);
	ft_x86_forget_returns();
}

bool ft_span_leave(struct ft_span *span)
{
	uint64_t now, tail = ticks(MIN(span->deadline.budget_ns >> TAIL_SHIFT, LONGEST_TAIL_NS));
	bool claims;

	/* A profile sweeps too, so that it times work that starts as cold as it will. */
	if (span->is_over && span->even_out)
		span->even_out();
	if (span->is_over)
		return true;
	even_out(span);
	refresh_return(span);
	now = ft_clock_spin(span->deadline.target);
	/*
	 * The last poll has claimed the credit up to the window. A later stall that has ended by
	 * now is one that the headroom takes, so only a span that is behind makes a system call.
	 */
	claims = now > span->deadline.target + slack && span->credit.clocked &&
		 span->credit.rule != FT_ABSORBS_BY_POLICY;
	if (!settle(span, now, ft_clock_monotonic(), claims))
		return false;
	if (claims)
		tail += ft_usage_cost() / 2;
	ft_stages_arm(span->deadline.target + slack + tail, span->noise);
	return true;
}

/* Sleeps to @point, or less far if it might otherwise wake too late for the way out. */
static void sleep_towards(const struct ft_span *span, uint64_t point)
{
	uint64_t latest = before_target(span, way_out_length(span) + ticks(WAKE_UP_NS));
	uint64_t now, wake_ns;
	struct timespec wake;
	long slack_ns;

	if (ft_clock_read() >= MIN(point, latest))
		return;
	slack_ns = ft_syscall(SYS_prctl, PR_GET_TIMERSLACK);
	latest -= MIN(latest, ticks(slack_ns < 0 ? DEFAULT_TIMER_SLACK_NS : (uint64_t)slack_ns));
	now = ft_clock_read();
	if (now >= MIN(point, latest))
		return;
	wake_ns = ft_clock_monotonic() + ft_ns(MIN(point, latest) - now, ft_clock.rate);
	wake = (struct timespec){ (time_t)(wake_ns / FT_NS_PER_S), (long)(wake_ns % FT_NS_PER_S) };
	/* On any other failure the spin covers the whole wait. */
	while (ft_syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &wake) == -EINTR)
		;
}

static void wait_for_way_out(struct ft_span *span, uint64_t now)
{
	for (bool is_last = false; !is_last;) {
		uint64_t due;

		is_last = ft_span_poll(span, now, &due);
		if (now < due && span->plan->sleeps)
			sleep_towards(span, due);
		if (now < due)
			now = ft_clock_spin(due);
	}
}

void ft_span_approach(struct ft_span *span)
{
	if (span->is_over)
		return;
	wait_for_way_out(span, ft_clock_read());
	even_out(span);
}

void ft_span_wait(struct ft_span *span)
{
	for (uint64_t now = span->is_deferred ? ft_clock_read() : span->work_end;;
	     now = ft_clock_read()) {
		wait_for_way_out(span, now);
		if (ft_span_leave(span))
			return;
	}
}
