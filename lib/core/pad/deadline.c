// SPDX-License-Identifier: MIT
/* The deadline formula and the overtime ladder. */
#include <fixedtime_abi.h>

#include "deadline.h"

/* Calibration error and NTP's slew stay far below one part in 2^9. */
#define DRIFT_SHIFT 9

static uint64_t formula(const struct ft_deadline *deadline, const struct ft_events *events)
{
	uint64_t interrupts = events->interrupts < FIXEDTIME_MAX_CHARGED_INTERRUPTS
				      ? events->interrupts
				      : FIXEDTIME_MAX_CHARGED_INTERRUPTS;
	unsigned __int128 ns = ft_deadline_allowed_ns(deadline);

	ns += deadline->extra_ns;
	ns += (unsigned __int128)interrupts * deadline->penalty_ns;
	ns += (unsigned __int128)events->preemptions * deadline->refill_ns;
	ns += events->preempted_ns;
	return deadline->start + ft_ticks(ft_saturate(ns), deadline->rate) - deadline->prepaid;
}

void ft_deadline_arm(struct ft_deadline *deadline)
{
	deadline->target = formula(deadline, &(struct ft_events){ 0 });
}

/*
 * A TSC that leaps ahead, or a move to a core whose TSC is ahead, would end
 * the wait early. The kernel's readings enclose ours, so ours can show more
 * time than they do only if that happened; the start then moves with the leap.
 */
static void follow_leap(struct ft_deadline *deadline, uint64_t now, uint64_t now_ns)
{
	uint64_t elapsed = ft_ticks(now_ns - deadline->start_ns, deadline->rate);

	if (now - deadline->start > elapsed + (elapsed >> DRIFT_SHIFT) + deadline->slack)
		deadline->start = now - elapsed + deadline->slack;
}

bool ft_deadline_settle(struct ft_deadline *deadline, uint64_t now, uint64_t now_ns,
			const struct ft_events *events)
{
	uint64_t target;

	follow_leap(deadline, now, now_ns);
	target = formula(deadline, events);

	/*
	 * Only the clock decides what is late. A stall in the wait must cost
	 * what one in the work costs, or the rate of overtimes would tell how
	 * long the work ran.
	 */
	if (now > target + deadline->slack && !deadline->punctual &&
	    deadline->climbs < FT_MAX_CLIMBS) {
		deadline->climbs++;
		deadline->missed = target;
		while (now > target + deadline->slack && deadline->rung < FT_TOP_RUNG) {
			deadline->rung++;
			target = formula(deadline, events);
		}
	}
	if (now + deadline->lead <= target && now + deadline->lead + deadline->window >= target)
		deadline->punctual = true;
	deadline->target = now > target + deadline->slack ? now : target;
	return now >= target;
}
