// SPDX-License-Identifier: MIT
/*
 * The deferred pad: a deadline that the caller waits for in its own event loop.
 *
 * The end of the work does not decide whether a ticket is late. If it did, a loop
 * that stalled would be forgiven after a short work and not after a long one. The
 * caller is asked back at a fixed time before the deadline instead, and is late
 * unless it is seen between then and the deadline, wherever the time went.
 */
#include <errno.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "registry.h"
#include "thread.h"
#include "ticket.h"

/* Event loops round their timeouts up to a millisecond, so a window holds two. */
#define LEAST_WINDOW_NS 2000000ULL

/* From the deadline to the first stage: the last turn of the spin, and the arming. */
#define STAGES_LEAD_NS 500

/* Unlikely values, so that a ticket that was never taken is refused. */
enum state { WORKING = 0x66745f31, WAITING, SPENT };

struct __attribute__((may_alias)) ticket {
	struct fixed_time_interval *interval;
	enum state state;
	bool overran, counted_late;
	uint8_t noise[FT_NOISE_BYTES];
	struct ft_deadline deadline; /* its ticks are the nanoseconds of CLOCK_MONOTONIC */
	struct ft_trial trial; /* only while profiling */
};

_Static_assert(sizeof(struct ticket) <= sizeof(struct fixed_time_ticket), "fixedtime.h");

/* Each of these is a promise about the thread that runs the work, which a ticket does not know. */
static enum ft_key first_unmet_key(const uint64_t *value)
{
	static const enum ft_key unset[] = { FT_KEY_MODE, FT_KEY_BLOCKING, FT_KEY_CLEANSE,
					     FT_KEY_PIN };

	for (size_t i = 0; i < FT_ARRAY_SIZE(unset); i++)
		if (value[unset[i]])
			return unset[i];
	if (value[FT_KEY_REQUIRE] > FIXED_TIME_LEVEL_PADDING)
		return FT_KEY_REQUIRE;
	return value[FT_KEY_STALLS] == FIXED_TIME_STALLS_CREDIT ? FT_KEY_STALLS : FT_KEY_COUNT;
}

int ft_ticket_check(const char *name, const uint64_t *value)
{
	enum ft_key key = first_unmet_key(value);

	if (value[FT_KEY_STEP_OF])
		return ft_fail(ENOTSUP,
			       "[%s] is a step, which a deferred pad cannot be; remove step_of",
			       name);
	if (key == FT_KEY_COUNT)
		return 0;
	return ft_fail(
		ENOTSUP,
		"[%s] has %s = %s, but a deferred pad gives only padding, by the wall clock; remove the key, or protect the work on its own thread",
		name, ft_keys[key].name, ft_keys[key].choices[value[key]]);
}

static int admit(const struct fixed_time_interval *interval)
{
	uint64_t value[FT_KEY_COUNT];
	int error;

	for (int key = 0; key < FT_KEY_COUNT; key++)
		value[key] = ft_setting(interval, key);
	error = ft_ticket_check(interval->name, value);
	if (!error)
		error = ft_admit_overtimes(interval);
	return error ? error : ft_thread_connect(&ft_self);
}

/* Everything whose time may vary comes here, before the clock is read. */
static int prepare(struct ticket *ticket, uint64_t length)
{
	struct fixed_time_interval *interval = ticket->interval;
	unsigned __int128 budget_ns;
	int error;

	if (interval->section && ft_setting(interval, FT_KEY_RELOAD) && !ft_profile)
		ft_registry_refresh();
	ft_interval_review(interval);
	budget_ns = (unsigned __int128)length * ft_setting(interval, FT_KEY_PER_UNIT) +
		    ft_setting(interval, FT_KEY_BUDGET);
	if (budget_ns > FT_MAX_TIME_NS)
		return ft_refuse_length(interval, length);
	ticket->deadline.budget_ns = (uint64_t)budget_ns;
	error = admit(interval);
	return error ? error : ft_link_random(&ft_self.link, ticket->noise, FT_NOISE_BYTES);
}

static void start(struct ticket *ticket, uint64_t length)
{
	struct fixed_time_interval *interval = ticket->interval;
	struct ft_deadline *deadline = &ticket->deadline;

	ft_counters_of(interval)->level = FIXED_TIME_LEVEL_PADDING;
	ft_status->calls[ft_self.shard][interval->index]++;
	ft_interval_note_rule(interval, FT_ABSORBS_BY_POLICY);
	ticket->state = WORKING;
	if (ft_profiles(interval)) {
		/* As work that blocks, it gets a budget from wall times under load. */
		ticket->trial = (struct ft_trial){ .interval = interval,
						   .length = length,
						   .blocked = true };
		ft_profile_prepare(&ticket->trial, &ft_self.link);
		ft_profile_start(&ticket->trial);
	}
	deadline->rate = 1ULL << FT_RATE_SHIFT;
	deadline->window = MAX(deadline->budget_ns >> FT_HEADROOM_SHIFT,
			       MIN(deadline->budget_ns / 2, LEAST_WINDOW_NS));
	deadline->start = deadline->start_ns = ft_clock_monotonic();
	ft_deadline_arm(deadline);
}

int fixed_time_ticket_take(struct fixed_time_interval *interval, uint64_t length,
			   struct fixed_time_ticket *out)
{
	struct ticket *ticket = (struct ticket *)out;
	int saved_errno = errno, error;

	if (ticket)
		*ticket = (struct ticket){ .interval = interval };
	if (!interval || !ticket)
		return ft_fail(EINVAL, "fixed_time_ticket_take: an argument is NULL");
	if (ft_self.busy)
		return ft_refuse_reentry(interval);

	ft_self.busy++;
	error = prepare(ticket, length);
	if (error)
		ft_counters_of(interval)->refusals++;
	else
		start(ticket, length);
	ft_self.busy--;
	errno = saved_errno;
	return error;
}

/* The thread that ends the work need not be the one that took the ticket. */
static int end_trial(struct ticket *ticket)
{
	int saved_errno = errno, error = ft_thread_connect(&ft_self);

	if (!error)
		ft_profile_end(&ticket->trial, &ft_self.link);
	errno = saved_errno;
	return error;
}

/* Ends the work, unless that is done, and brings the deadline up to date with @now_ns. */
static int settle(struct ticket *ticket, uint64_t now_ns)
{
	struct ft_deadline *deadline = &ticket->deadline;
	bool was_working = ticket->state == WORKING;

	if (!was_working && ticket->state != WAITING)
		return ft_fail(EINVAL, "the ticket was never taken, or is spent; take a new one");
	ticket->state = WAITING;
	if (ft_profiles(ticket->interval)) {
		deadline->target = now_ns;
		return was_working ? end_trial(ticket) : 0;
	}
	if (was_working)
		ticket->overran = now_ns > deadline->target;
	ft_deadline_settle(deadline, now_ns, now_ns, &(struct ft_events){ 0 });
	if (deadline->rung && !ticket->counted_late) {
		ticket->counted_late = true;
		ft_interval_count_late(ticket->interval, deadline->rung, ticket->overran);
	}
	return 0;
}

int fixed_time_ticket_due(struct fixed_time_ticket *opaque, uint64_t *due_ns)
{
	struct ticket *ticket = (struct ticket *)opaque;
	int error;

	if (!ticket || !due_ns)
		return ft_fail(EINVAL, "fixed_time_ticket_due: an argument is NULL");
	error = settle(ticket, ft_clock_monotonic());
	if (!error)
		*due_ns = ticket->deadline.target;
	return error;
}

/* Spins to the deadline, and arms the stages. */
static void spin_out(const struct ticket *ticket)
{
	uint64_t due_ns = ticket->deadline.target, now_ns = ft_clock_monotonic();
	uint64_t point = ft_clock_read() +
			 ft_ticks(due_ns - MIN(now_ns, due_ns) + STAGES_LEAD_NS, ft_clock.rate);

	while (ft_clock_monotonic() < due_ns)
		;
	ft_stages_arm(point, ticket->noise);
}

int fixed_time_ticket_wait(struct fixed_time_ticket *opaque, uint64_t spin_ns, uint64_t *wake_ns)
{
	struct ticket *ticket = (struct ticket *)opaque;
	const struct ft_deadline *deadline;
	uint64_t now_ns;

	if (!ticket || !wake_ns)
		return ft_fail(EINVAL, "fixed_time_ticket_wait: an argument is NULL");
	deadline = &ticket->deadline;

	/* A caller that spins from before the window must be seen in it, like any other. */
	do {
		uint64_t ahead_ns;
		int error;

		now_ns = ft_clock_monotonic();
		error = settle(ticket, now_ns);
		if (error)
			return error;
		ahead_ns = deadline->punctual ? spin_ns : MAX(spin_ns, deadline->window);
		if (deadline->target - now_ns > ahead_ns) {
			*wake_ns = deadline->target - ahead_ns;
			return -EAGAIN;
		}
	} while (!deadline->punctual && deadline->target > now_ns);

	ticket->state = SPENT;
	spin_out(ticket);
	return ft_stages_return(0);
}
