/* SPDX-License-Identifier: MIT */
/* When a call may end. Pure arithmetic: no clock, no system call, no global. */
#ifndef FT_DEADLINE_H
#define FT_DEADLINE_H

#include <stdbool.h>

#include "core/base/ticks.h"

/*
 * A thread that is off the CPU more than half of the time would miss rung after
 * rung, each twice as far, and never return. Its work was over before the first
 * climb, so after this many it leaves as soon as it runs again.
 */
#define FT_MAX_CLIMBS 2
#define FT_TOP_RUNG 63

/*
 * The last sixteenth of a budget is headroom, which the default margin of a
 * profile provides. It takes brief stalls, wherever in the call they fall.
 */
#define FT_HEADROOM_SHIFT 4

/* Outside events since the call began. All are public. */
struct ft_events {
	uint64_t interrupts;
	uint64_t preemptions;
	uint64_t preempted_ns;
};

struct ft_deadline {
	uint64_t rate;
	uint64_t slack; /* ticks past the deadline at which a wait still counts as punctual */
	uint64_t start;
	uint64_t start_ns; /* CLOCK_MONOTONIC, read before @start */
	uint64_t budget_ns; /* doubled on each rung */
	uint64_t extra_ns; /* for what the pad itself does; the same on every rung */
	uint64_t penalty_ns;
	uint64_t refill_ns;

	/*
	 * A call that is seen in the @window ticks that end @lead before the target
	 * has finished its work in time, and no later stall can make it late.
	 */
	uint64_t window, lead;

	uint64_t target; /* the tick to wait for */
	uint64_t missed; /* the target before the latest climb */
	uint32_t prepaid; /* ticks of the budget that had passed by @start */
	uint8_t rung;
	uint8_t climbs; /* times that a late wait has raised the rung */
	bool punctual;
};

/* The time that the work may take on the present rung. */
static inline uint64_t ft_deadline_allowed_ns(const struct ft_deadline *deadline)
{
	return ft_saturate((unsigned __int128)deadline->budget_ns << deadline->rung);
}

/* Sets the target of the present rung, with no event. */
void ft_deadline_arm(struct ft_deadline *deadline);

/*
 * Judges a wait, for the target or for the window, that ended at tick @now. @now_ns
 * and @events were read after @now. True if the call may leave; otherwise there
 * is a target to wait for.
 */
bool ft_deadline_settle(struct ft_deadline *deadline, uint64_t now, uint64_t now_ns,
			const struct ft_events *events);

#endif
