/* SPDX-License-Identifier: MIT */
/*
 * A span is one open call. Its caller owns it, and may move it between any two steps.
 *
 *	begin	reads the clocks, and the work follows.
 *	poll	ends the work, and says when the span next needs its caller.
 *	leave	evens out what the work has left, and spins to the deadline.
 *
 * A thread spins or sleeps between polls, in ft_span_wait(). An event loop sets a timer.
 */
#ifndef FT_SPAN_H
#define FT_SPAN_H

#include "credit.h"
#include "stages.h"

struct ft_span {
	const struct ft_plan *plan;
	struct ft_deadline deadline;
	struct ft_credit credit;
	uint64_t length;
	uint64_t work_end; /* in ticks; 0 until then */
	uint64_t rungs_seen; /* the shared ones, when the span last followed them */
	uintptr_t caller; /* where the call will return to, if that is known */

	/* The owner's part of the way out, if it has one, and the time that is kept for each part. */
	void (*even_out)(void);
	uint32_t even_out_ns, tlb_sweep_ns;
	uint32_t rehearsal_ns; /* for a first run of the owner's part, if the work leaves time */

	uint8_t shared_rung, spare_rungs; /* it may raise the first by the second, in all */
	bool is_deferred; /* an event loop waits for it, and not a thread */
	bool is_late, overran; /* the second, if its own work was too long */
	bool is_evened;
	bool is_over; /* it needs no pad: it was profiled, or has left early in warm mode */
	uint8_t profile_tags[4]; /* see enum ft_tag */
	uint8_t noise[FT_NOISE_BYTES]; /* the owner fills it before the begin */
};

/* Sizes the pad for this CPU. Follows ft_clock_init(). */
void ft_pad_init(void);

/* Clears all but the noise. The owner may then add to the deadline's budget and extra time. */
void ft_span_init(struct ft_span *span, const struct ft_plan *plan, uint64_t length);

/* @entry is the tick at which the owner began to prepare. */
void ft_span_begin(struct ft_span *span, struct ft_link_page *page, uint64_t entry);

/* During the work: adds to the budget. */
void ft_span_extend(struct ft_span *span, uint64_t ns);

/*
 * During the work, for an owner that can look meanwhile: a miss raises the budget as it
 * happens, and so takes in every span that is open. Returns the tick for the next look.
 */
uint64_t ft_span_watch(struct ft_span *span);

/* Marks the end of the work, and of all whose time follows it. Repeating it does nothing. */
void ft_span_end_work(struct ft_span *span);

/*
 * After the work, with @now a reading of the clock. Sets *@due to the tick at which to
 * go on: by ft_span_leave() if this returns true, and else by another poll.
 */
bool ft_span_poll(struct ft_span *span, uint64_t now, uint64_t *due);

/*
 * True at the deadline, with the stages armed: nothing that depends on the work may
 * follow, and ft_stages_return() must. False if the deadline has moved: poll again.
 */
bool ft_span_leave(struct ft_span *span);

/* Polls and waits on this thread. The first stops short of the last spin, and the second leaves. */
void ft_span_approach(struct ft_span *span);
void ft_span_wait(struct ft_span *span);

#endif
