// SPDX-License-Identifier: MIT
/* A ticket is a span that the caller keeps, and waits for in its own event loop. */
#include <errno.h>
#include <sys/param.h>

#include "admit.h"
#include "core/base/clock.h"
#include "core/report/status.h"

/* An unlikely value, so that a ticket that was never taken is refused. */
#define OPEN 0x66745f31

struct __attribute__((may_alias)) ticket {
	struct ft_span span;
	uint32_t state;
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

static int take(struct ticket *ticket, struct fixed_time_interval *interval, uint64_t length)
{
	uint64_t entry = ft_clock_read();
	const struct ft_plan *plan;
	int error = ft_admit(&ft_self, interval, length, &plan);

	if (!error)
		error = ft_ticket_check(interval->name, plan->value);
	if (!error)
		error = ft_link_random(&ft_self.link, ticket->span.noise, FT_NOISE_BYTES);
	if (error)
		return error;
	ft_status_count_call(interval, ft_self.shard, FIXED_TIME_LEVEL_PADDING);
	ft_status_note_rule(interval, FT_ABSORBS_BY_POLICY);
	ft_span_init(&ticket->span, plan, length);
	ticket->span.is_deferred = ticket->span.credit.blocked = true;
	ticket->state = OPEN;
	ft_span_begin(&ticket->span, ft_self.link.page, entry);
	return 0;
}

int fixed_time_ticket_take(struct fixed_time_interval *interval, uint64_t length,
			   struct fixed_time_ticket *out)
{
	struct ticket *ticket = (struct ticket *)out;
	int saved_errno = errno, error;

	if (ticket)
		ticket->state = 0;
	if (!interval || !ticket)
		return ft_fail(EINVAL, "fixed_time_ticket_take: an argument is NULL");
	if (ft_self.nest.busy)
		return ft_refuse_reentry(interval);

	ft_self.nest.busy++;
	error = take(ticket, interval, length);
	if (error)
		ft_counters_of(interval)->refusals++;
	ft_self.nest.busy--;
	errno = saved_errno;
	return error;
}

void ft_ticket_backdate(struct fixed_time_ticket *opaque, uint64_t arrived_ns)
{
	struct ft_deadline *deadline = &((struct ticket *)opaque)->span.deadline;
	uint64_t ns =
		MIN(deadline->start_ns - arrived_ns, deadline->budget_ns >> FT_HEADROOM_SHIFT);

	if (arrived_ns > deadline->start_ns)
		return;
	deadline->prepaid = (uint32_t)MIN(ft_ticks(ns, deadline->rate), UINT32_MAX);
	ft_deadline_arm(deadline);
}

uint64_t ft_ticket_deadline(const struct fixed_time_ticket *opaque)
{
	const struct ft_deadline *deadline = &((const struct ticket *)opaque)->span.deadline;

	return MIN(deadline->start_ns + ft_ns(deadline->target - deadline->start, deadline->rate),
		   ft_clock_monotonic());
}

static int check_open(const struct ticket *ticket, const uint64_t *out, const char *function)
{
	if (!ticket || !out)
		return ft_fail(EINVAL, "%s: an argument is NULL", function);
	if (ticket->state != OPEN)
		return ft_fail(EINVAL, "the ticket was never taken, or is spent; take a new one");
	return 0;
}

/* From the present, since the two clocks drift apart. */
static uint64_t time_of(uint64_t tick)
{
	uint64_t now = ft_clock_read();

	return ft_clock_monotonic() + 1 + ft_ns(tick - MIN(tick, now), ft_clock.rate);
}

int ft_ticket_watch(struct fixed_time_ticket *opaque, uint64_t *wake_ns)
{
	struct ticket *ticket = (struct ticket *)opaque;
	int error = check_open(ticket, wake_ns, __func__);

	if (!error)
		*wake_ns = time_of(ft_span_watch(&ticket->span));
	return error;
}

/* Ends the work, and returns the tick at which the way out starts. */
static uint64_t poll(struct ft_span *span)
{
	uint64_t due;

	ft_span_end_work(span);
	ft_span_poll(span, ft_clock_read(), &due);
	return due;
}

int fixed_time_ticket_due(struct fixed_time_ticket *opaque, uint64_t *due_ns)
{
	struct ticket *ticket = (struct ticket *)opaque;
	int error = check_open(ticket, due_ns, __func__);
	const struct ft_deadline *deadline;

	if (error)
		return error;
	poll(&ticket->span);
	deadline = &ticket->span.deadline;
	*due_ns = ticket->span.is_over ? ft_clock_monotonic()
				       : deadline->start_ns + ft_deadline_allowed_ns(deadline) +
						 deadline->extra_ns;
	return 0;
}

int fixed_time_ticket_wait(struct fixed_time_ticket *opaque, uint64_t spin_ns, uint64_t *wake_ns)
{
	struct ticket *ticket = (struct ticket *)opaque;
	int error = check_open(ticket, wake_ns, __func__);

	if (error)
		return error;
	ticket->span.caller = (uintptr_t)__builtin_return_address(0);
	do {
		uint64_t due = poll(&ticket->span), spin = ft_ticks(spin_ns, ft_clock.rate);

		if (due > ft_clock_read() + spin) {
			*wake_ns = time_of(due - spin);
			return -EAGAIN;
		}
	} while (!ft_span_leave(&ticket->span));
	ticket->state = 0;
	return ft_stages_return(0);
}
