/* SPDX-License-Identifier: MIT */
/* The pad: waits for the deadline, then hides how that wait ended. */
#ifndef FT_PAD_H
#define FT_PAD_H

#include "core/kernel/link.h"

/* Only the tests and benchmarks build with another number. */
#ifndef FT_STAGES
#define FT_STAGES 5
#endif

struct ft_pad {
	struct ft_deadline deadline;
	struct ft_events base;
	uintptr_t caller; /* where the call will return to */
	bool sleeps;
	uint8_t noise[8];
};

/* Sizes the stages for this CPU. Follows ft_clock_init(). */
void ft_pad_init(void);

/* Reads the counters and the clock. The caller has set the times, @sleeps and @noise. */
void ft_pad_start(struct ft_pad *pad, struct ft_link *link);

/* Waits until @lead_ns are left before ft_pad_wait() must run. */
void ft_pad_approach(const struct ft_pad *pad, uint64_t lead_ns);

/* Waits for the deadline, with its extensions and rungs. Calls @on_overtime once if late. */
void ft_pad_wait(struct ft_pad *pad, struct ft_link *link, void (*on_overtime)(void));

/* Warm mode's early exit: waits for a shorter budget. False if the call is too late for it. */
bool ft_pad_try_early(const struct ft_pad *pad, uint64_t budget_ns);

/* Nothing that depends on the work may follow this. */
void ft_pad_leave(const struct ft_pad *pad);

#endif
