/* SPDX-License-Identifier: MIT */
/* The pad: waits for the deadline, then hides how that wait ended. */
#ifndef FT_PAD_H
#define FT_PAD_H

#include "credit.h"
#include "stages.h"

struct ft_pad {
	struct ft_deadline deadline;
	struct ft_credit credit;
	struct ft_events base;
	uint64_t entry, work_end; /* ticks; the first is read only for a long budget */
	uint64_t tail; /* the ticks kept for the first reading of the CPU clock, and for the last */
	uint64_t tlb_sweep_ns; /* the time kept for that sweep, at the end of the budget */
	uint64_t wake_early; /* in ticks; 0 until the timer slack has been read */
	/* Called once if the call turns out late, and once if its rule for stalls changes. */
	void (*on_overtime)(bool overran);
	void (*on_new_rule)(void);
	uintptr_t caller; /* where the call will return to */
	bool sleeps, late, approached;
	uint8_t noise[FT_NOISE_BYTES];
};

/* Sizes the pad for this CPU. Follows ft_clock_init(). */
void ft_pad_init(void);

/* Makes a long budget's headroom large enough for a sweep of the TLB. Its own time varies. */
void ft_pad_prepare_sweep(struct ft_pad *pad, struct ft_link *link);

/* Reads the counters and the clock. The caller has prepared the credit and the settings. */
void ft_pad_start(struct ft_pad *pad, struct ft_link *link);

/* Marks the end of the work, and of all the bookkeeping whose time follows it. */
void ft_pad_end_work(struct ft_pad *pad);

/* Looks at the clocks now, and returns the nanoseconds to the deadline as it then stands. */
uint64_t ft_pad_left_ns(struct ft_pad *pad, struct ft_link *link);

/* For a caller that has waited elsewhere: the call is not late, and has at least @lead_ns left. */
void ft_pad_excuse(struct ft_pad *pad, uint64_t lead_ns);

/*
 * Waits until @lead_ns are left before ft_pad_wait() must run, and calls @even_out,
 * which may be NULL, to use them. Only a call's first approach does anything.
 */
void ft_pad_approach(struct ft_pad *pad, struct ft_link *link, uint64_t lead_ns,
		     void (*even_out)(void));

/* Waits for the deadline, with its extensions and rungs. */
void ft_pad_wait(struct ft_pad *pad, struct ft_link *link);

/* Warm mode's early exit: waits for a shorter budget. False if the call is too late for it. */
bool ft_pad_try_early(const struct ft_pad *pad, uint64_t budget_ns);

/* Arms the stages. Nothing that depends on the work may follow this. */
void ft_pad_arm(const struct ft_pad *pad);

#endif
