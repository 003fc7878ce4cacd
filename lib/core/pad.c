// SPDX-License-Identifier: MIT
/* The wait for the deadline. */
#include <errno.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/modes/tlb.h"
#include "pad.h"

/* A wake-up from idle, beyond the timer slack. */
#define WAKE_UP_NS 250000

/* A cold system call takes this many times as long as its fastest. */
#define COLD_FACTOR 3

/* A rehearsal starts cold, so it is given this many times the lead of the real thing. */
#define REHEARSAL_FACTOR 6

/* From here up, most of a sweep of the TLB fits in a budget's headroom. */
#define SWEPT_BUDGET_NS 500000

/* Long enough for a few cache and TLB misses. */
#define REFRESH_LEAD_NS 5000
#define REFRESH_STACK 1024
#define REFRESH_CODE 512

/* The TSC leaps only in a change of core or a stop by the hypervisor, and neither is this quick. */
#define SHORTEST_LEAP_NS 500

/* In ticks. */
static uint64_t slack, refresh_lead;

void ft_pad_init(void)
{
	refresh_lead = ft_ticks(REFRESH_LEAD_NS, ft_clock.rate) + 8 * ft_clock.read_cost;
	slack = 4 * ft_clock.read_cost + ft_clock.step;
	ft_stages_init();
}

static void publish(const struct ft_pad *pad, volatile struct fixedtime_control *control)
{
	control->clock = ft_clock.tsc ? FIXEDTIME_CLOCK_TSC : FIXEDTIME_CLOCK_MONOTONIC;
	control->flags = pad->credit.rule == FT_CREDITS ? 0 : FIXEDTIME_CONTROL_NO_EXTENSION;
	control->start = pad->deadline.start;
	control->budget_ns = pad->deadline.budget_ns;
	control->penalty_ns = pad->deadline.penalty_ns;
	control->refill_ns = pad->deadline.refill_ns;
	control->base_interrupts = pad->base.interrupts;
	control->base_preemptions = pad->base.preemptions;
	control->base_preempted_ns = pad->base.preempted_ns;
	control->entries++;
	control->phase = FIXEDTIME_PHASE_WORK;
}

static void read_cpu_clock(void)
{
	ft_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Measured at first need, since a process with only short budgets makes no such call. */
static uint64_t tail_length(void)
{
	static _Atomic uint64_t ticks;

	if (!ticks)
		ticks = COLD_FACTOR * ft_clock_cost(read_cpu_clock);
	return ticks;
}

void ft_pad_prepare_sweep(struct ft_pad *pad, struct ft_link *link)
{
	uint64_t headroom_ns = pad->deadline.budget_ns >> FT_HEADROOM_SHIFT;
	struct ft_link_page *page = link->page;

	/* The sweep's addresses would count against the limit on locked memory. */
	if (pad->deadline.budget_ns < SWEPT_BUDGET_NS || page->exclusive)
		return;
	if (!page->tlb_prepared)
		page->tlb_sweep_ns = ft_tlb_prepare();
	page->tlb_prepared = true;
	pad->tlb_sweep_ns = page->tlb_sweep_ns;
	pad->deadline.budget_ns += page->tlb_sweep_ns - MIN(page->tlb_sweep_ns, headroom_ns);
}

/*
 * How soon a sleeper gets its CPU back follows how much of it the work has used.
 * The ladder would multiply that, so a sleeper has time to wake in good order.
 */
static uint64_t window_ns(const struct ft_pad *pad)
{
	return pad->deadline.budget_ns >> (pad->sleeps ? 1 : FT_HEADROOM_SHIFT);
}

void ft_pad_start(struct ft_pad *pad, struct ft_link *link)
{
	struct ft_deadline *deadline = &pad->deadline;
	enum ft_stall_rule rule = pad->credit.rule;
	bool clocked = pad->credit.clocked;

	pad->late = pad->approached = false;
	pad->wake_early = 0;
	pad->tail = clocked ? tail_length() : 0;
	deadline->rate = ft_clock.rate;
	deadline->slack = slack;
	deadline->lead = refresh_lead;
	deadline->window = clocked ? ft_ticks(window_ns(pad), ft_clock.rate) : 0;
	ft_credit_start(&pad->credit, link);
	if (pad->credit.rule != rule)
		pad->on_new_rule();
	/* Else the time of all that would show how cold the call before had left the caches. */
	if (clocked)
		ft_clock_spin(pad->entry + pad->tail);
	/* Last, since after a leap of the TSC the budget counts from this reading. */
	deadline->start_ns = ft_clock_monotonic();
	pad->base = ft_link_events(link);
	deadline->start = ft_clock_read();
	ft_deadline_arm(deadline);
	if (link->page->control)
		publish(pad, link->page->control);
}

void ft_pad_end_work(struct ft_pad *pad)
{
	ft_x86_drain();
	pad->work_end = ft_clock_read();
}

/* A child forked in the interval has no counters. */
static struct ft_events events_since_start(const struct ft_pad *pad, const struct ft_link *link)
{
	struct ft_events events = { 0 };

	if (!link->page->counters)
		return events;
	events = ft_link_events(link);
	events.interrupts -= pad->base.interrupts;
	events.preemptions -= pad->base.preemptions;
	events.preempted_ns -= pad->base.preempted_ns;
	return events;
}

static uint64_t ns_until(uint64_t point, uint64_t now)
{
	return now < point ? ft_ns(point - now, ft_clock.rate) : 0;
}

/* Whether the work was too long even without the stalls that can be seen. */
static bool overran(const struct ft_pad *pad, const struct ft_link *link)
{
	struct ft_events events = events_since_start(pad, link);

	return ns_until(pad->work_end, pad->deadline.start) >
	       pad->deadline.budget_ns + MAX(pad->credit.away_ns, events.preempted_ns);
}

/* Brings the deadline up to date after a wait that ended at @now. True if the call may leave. */
static bool settle(struct ft_pad *pad, struct ft_link *link, uint64_t now)
{
	struct ft_deadline *deadline = &pad->deadline;
	enum ft_stall_rule rule = pad->credit.rule;
	uint64_t now_ns = ft_clock_monotonic();
	struct ft_events events = { 0 };
	bool settled;

	if (rule == FT_CREDITS)
		events = events_since_start(pad, link);
	if (pad->credit.clocked) {
		ft_credit_measure(&pad->credit, link, now_ns - deadline->start_ns);
		if (rule == FT_CREDITS)
			ft_credit_grant(&pad->credit, link, deadline->budget_ns,
					ns_until(deadline->target - deadline->lead, now), &events);
	}
	settled = ft_deadline_settle(deadline, now, now_ns, &events);

	/* Reports take time, so the clock must be read again after either. */
	if (pad->credit.rule != rule) {
		pad->on_new_rule();
		settled = false;
	}
	if (deadline->rung && !pad->late) {
		pad->late = true;
		pad->on_overtime(overran(pad, link));
		settled = false;
	}
	return settled;
}

static uint64_t sweep_length(const struct ft_pad *pad)
{
	return ft_ticks(pad->tlb_sweep_ns, ft_clock.rate);
}

/* Sleeps to @point, or less far if it might otherwise wake too late for the target. */
static void sleep_towards(struct ft_pad *pad, struct ft_link *link, uint64_t point)
{
	uint64_t latest = pad->deadline.target - pad->deadline.lead - sweep_length(pad);
	uint64_t left_ns, wake_ns;
	struct timespec wake;

	if (ns_until(latest, ft_clock_read()) <= WAKE_UP_NS)
		return;
	if (!pad->wake_early) {
		uint64_t slack_ns = ft_sched_timer_slack_ns(&link->page->sched);

		pad->wake_early =
			ft_ticks(WAKE_UP_NS + MIN(slack_ns, FT_MAX_TIME_NS), ft_clock.rate);
	}
	left_ns = MIN(ns_until(point, ft_clock_read()),
		      ns_until(latest, ft_clock_read() + pad->wake_early));
	if (!left_ns)
		return;
	wake_ns = ft_clock_monotonic() + left_ns;
	wake.tv_sec = (time_t)(wake_ns / FT_NS_PER_S);
	wake.tv_nsec = (long)(wake_ns % FT_NS_PER_S);
	/* On any other failure the spin covers the whole wait. */
	while (ft_syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &wake) == -EINTR)
		;
}

/* Waits until @ahead ticks are left, and returns the clock. */
static uint64_t wait_until_left(struct ft_pad *pad, struct ft_link *link, uint64_t ahead)
{
	uint64_t point = pad->deadline.target - MIN(ahead, pad->deadline.target);

	if (pad->sleeps)
		sleep_towards(pad, link, point);
	return ft_clock_spin(point);
}

uint64_t ft_pad_left_ns(struct ft_pad *pad, struct ft_link *link)
{
	settle(pad, link, ft_clock_read());
	return ns_until(pad->deadline.target, ft_clock_read());
}

void ft_pad_excuse(struct ft_pad *pad, uint64_t lead_ns)
{
	struct ft_deadline *deadline = &pad->deadline;
	uint64_t wanted = ft_clock_read() + refresh_lead +
			  ft_ticks(lead_ns + pad->tlb_sweep_ns, ft_clock.rate);

	deadline->punctual = true;
	if (wanted <= deadline->target)
		return;
	deadline->start_ns += ns_until(wanted, deadline->target);
	deadline->start += wanted - deadline->target;
	deadline->target = wanted;
}

/*
 * What the way out needs was last used when the work ended, and interrupts and
 * the SMT sibling have worn it away since: the shorter the work, the slower the
 * return. So shortly before a distant target, fetch the stack and the caller's
 * code again, and leave the return predictor equally wrong for every call.
 */
static void refresh_way_out(const struct ft_pad *pad)
{
	uint64_t when = pad->deadline.target - refresh_lead;

	if (pad->deadline.target - pad->deadline.start < 2 * refresh_lead)
		return;
	ft_clock_spin(when);
	ft_x86_prefetch((uintptr_t)__builtin_frame_address(0), REFRESH_STACK);
	ft_x86_prefetch(pad->caller - FT_CACHE_LINE, REFRESH_CODE);
	ft_x86_forget_returns();
}

void ft_pad_approach(struct ft_pad *pad, struct ft_link *link, uint64_t lead_ns,
		     void (*even_out)(void))
{
	struct ft_deadline *deadline = &pad->deadline;
	uint64_t own_lead = ft_ticks(lead_ns, ft_clock.rate), sweep = sweep_length(pad);
	uint64_t ahead, now;

	if (pad->approached)
		return;
	pad->approached = true;
	deadline->lead = refresh_lead + own_lead;
	if (deadline->window) {
		deadline->window = MAX(deadline->window, sweep);
		ahead = deadline->lead + deadline->window;
		do {
			now = wait_until_left(pad, link, ahead);
			settle(pad, link, now);
		} while (now + ahead < deadline->target);
	}
	/* A long wait leaves it cold, and too slow for its lead. */
	ahead = deadline->lead + sweep + REHEARSAL_FACTOR * own_lead;
	if (even_out && ft_clock_read() + ahead < deadline->target) {
		wait_until_left(pad, link, ahead);
		even_out();
	}
	wait_until_left(pad, link, deadline->lead + sweep);
	if (sweep) {
		ft_tlb_sweep(deadline->target - deadline->lead);
		ft_clock_spin(deadline->target - deadline->lead);
	}
	if (even_out)
		even_out();
}

void ft_pad_wait(struct ft_pad *pad, struct ft_link *link)
{
	do {
		if (pad->deadline.window) {
			ft_pad_approach(pad, link, 0, NULL);
			pad->approached = pad->deadline.punctual;
		}
		if (pad->sleeps)
			sleep_towards(pad, link, pad->deadline.target);
		refresh_way_out(pad);
	} while (!settle(pad, link, ft_clock_spin(pad->deadline.target)));
}

bool ft_pad_try_early(const struct ft_pad *pad, uint64_t budget_ns)
{
	uint64_t target = pad->deadline.start + ft_ticks(budget_ns, ft_clock.rate), now;
	struct ft_deadline early;

	/* The slack is the spin's. A cache miss would fit in it, and show in the exit time. */
	if (pad->work_end >= target)
		return false;
	now = ft_clock_spin(target);
	if (budget_ns <= SHORTEST_LEAP_NS)
		return now <= target + slack;
	early = pad->deadline;
	early.budget_ns = budget_ns;
	ft_deadline_arm(&early);
	return ft_deadline_settle(&early, now, ft_clock_monotonic(), &(struct ft_events){ 0 }) &&
	       !early.rung;
}

void ft_pad_arm(const struct ft_pad *pad)
{
	ft_stages_arm(pad->deadline.target + slack + pad->tail, pad->noise);
}
