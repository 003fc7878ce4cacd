// SPDX-License-Identifier: MIT
/* The wait for the deadline, and the stages that follow it. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "pad.h"

/* The shortest loop whose time grows by a cycle for each further iteration. */
#define DELAY_MIN 46
#define DELAY_MAX (DELAY_MIN + UINT8_MAX)
#define TIMED_DELAYS 8

/* Covers the default timer slack and a wake-up from idle. */
#define WAKE_EARLY_NS 300000

/* Long enough for a few cache and TLB misses. */
#define REFRESH_LEAD_NS 5000
#define REFRESH_STACK 1024
#define REFRESH_CODE 512

_Static_assert(FT_STAGES <= sizeof(((struct ft_pad *)0)->noise), "one random byte for each stage");

/* In ticks. */
static uint64_t slack, stage_gap, refresh_lead;

/* In one loop: the cost of leaving it changes with what the predictor has learnt. */
static void longest_delays(void)
{
	ft_x86_delay(TIMED_DELAYS * DELAY_MAX);
}

/*
 * A stage holds its longest delay and two readings: the one by which the stage
 * before overshot its point, and a turn of its own spin. The quarter is for
 * mispredicted exits and a core that slows down. A stage that still misses its
 * point only adds its delay, and since most delays are far shorter than the
 * longest, the next one catches up.
 */
void ft_pad_init(void)
{
	uint64_t longest_delay = ft_clock_cost(longest_delays) / TIMED_DELAYS;

	refresh_lead = ft_ticks(REFRESH_LEAD_NS, ft_clock.rate) + 8 * ft_clock.read_cost;
	slack = 4 * ft_clock.read_cost + ft_clock.step;
	stage_gap = longest_delay * 5 / 4 + 2 * ft_clock.read_cost;
}

static void publish(const struct ft_pad *pad, volatile struct fixedtime_control *control)
{
	control->clock = ft_clock.tsc ? FIXEDTIME_CLOCK_TSC : FIXEDTIME_CLOCK_MONOTONIC;
	control->flags = pad->sleeps ? FIXEDTIME_CONTROL_NO_EXTENSION : 0;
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

void ft_pad_start(struct ft_pad *pad, struct ft_link *link)
{
	pad->deadline.rate = ft_clock.rate;
	pad->deadline.slack = slack;
	pad->base = ft_link_events(link);
	pad->deadline.start = ft_clock_read();
	ft_deadline_arm(&pad->deadline);
	if (link->page->control)
		publish(pad, link->page->control);
}

/*
 * A sleeper takes no interrupts, so their count would follow the length of the
 * work: it earns nothing. A child forked in the interval has no counters.
 */
static struct ft_events events_since_start(const struct ft_pad *pad, const struct ft_link *link)
{
	struct ft_events events = { 0 };

	if (pad->sleeps || !link->page->counters)
		return events;
	events = ft_link_events(link);
	events.interrupts -= pad->base.interrupts;
	events.preemptions -= pad->base.preemptions;
	events.preempted_ns -= pad->base.preempted_ns;
	return events;
}

/* A raw system call, because libc's would let pthread_cancel() end the pad early. */
static void sleep_until_near(uint64_t target)
{
	uint64_t now = ft_clock_read(), wake_ns = ft_clock_monotonic();
	uint64_t left_ns = now < target ? ft_ns(target - now, ft_clock.rate) : 0;
	int saved_errno = errno;
	struct timespec wake;

	if (left_ns <= WAKE_EARLY_NS)
		return;
	wake_ns += left_ns - WAKE_EARLY_NS;
	wake.tv_sec = (time_t)(wake_ns / FT_NS_PER_S);
	wake.tv_nsec = (long)(wake_ns % FT_NS_PER_S);
	/* On any other failure the spin covers the whole wait. */
	while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL) &&
	       errno == EINTR)
		;
	errno = saved_errno;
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

void ft_pad_approach(const struct ft_pad *pad, uint64_t lead_ns)
{
	uint64_t lead = refresh_lead + ft_ticks(lead_ns, ft_clock.rate);

	if (pad->deadline.target - pad->deadline.start <= lead)
		return;
	if (pad->sleeps)
		sleep_until_near(pad->deadline.target);
	ft_clock_spin(pad->deadline.target - lead);
}

void ft_pad_wait(struct ft_pad *pad, struct ft_link *link, void (*on_overtime)(void))
{
	struct ft_deadline *deadline = &pad->deadline;
	bool late = false, settled;

	ft_x86_drain();
	do {
		struct ft_events events;
		uint64_t now;

		if (pad->sleeps)
			sleep_until_near(deadline->target);
		refresh_way_out(pad);
		now = ft_clock_spin(deadline->target);
		events = events_since_start(pad, link);
		settled = ft_deadline_settle(deadline, now, ft_clock_monotonic(), &events);
		if (deadline->rung && !late) {
			late = true;
			on_overtime();
			settled = false; /* that took time, so look at the clock again */
		}
	} while (!settled);
}

bool ft_pad_try_early(const struct ft_pad *pad, uint64_t budget_ns)
{
	struct ft_deadline early = pad->deadline;
	uint64_t now;

	early.budget_ns = budget_ns;
	ft_deadline_arm(&early);
	ft_x86_drain();
	/* The slack is the spin's. A cache miss would fit in it, and show in the exit time. */
	if (ft_clock_read() >= early.target)
		return false;
	now = ft_clock_spin(early.target);
	return ft_deadline_settle(&early, now, ft_clock_monotonic(), &(struct ft_events){ 0 }) &&
	       !early.rung;
}

/*
 * The long wait leaves two traces of the work: the phase at which its loop saw
 * the deadline, and a branch history that follows its number of turns. Each
 * stage blurs both with a random delay, then spins to a fixed point, so that it
 * hands on less of them than it was given.
 */
void ft_pad_leave(const struct ft_pad *pad)
{
	uint64_t point = pad->deadline.target + slack;

	for (int stage = 0; stage < FT_STAGES; stage++) {
		ft_x86_delay(DELAY_MIN + pad->noise[stage]);
		point += stage_gap;
		ft_clock_spin(point);
	}
}
