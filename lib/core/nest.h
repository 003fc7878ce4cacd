/* SPDX-License-Identifier: MIT */
/*
 * Opening and closing intervals on the calling thread, for the hooks and the bindings.
 * fixed_time_begin() and fixed_time_end() are made of the same calls. Private, like private.h.
 */
#ifndef FT_NEST_H
#define FT_NEST_H

#include "thread.h"

/* What is public about a call. */
struct ft_request {
	uint64_t length;
	const char *kind; /* of private key, for key_budgets; or NULL */
	bool is_interpreted; /* an interpreter's long way out follows, and needs a sweep */
	bool runs_work; /* fixed_time_call() does, as some modes must */
};

int ft_nest_open(struct fixed_time_interval *interval, const struct ft_request *request);

/*
 * fixed_time_end() in two halves, for a caller with code of its own to run between
 * them. @caller, unless NULL, is where the second will return to. The second
 * keeps every register, and does nothing unless the first has padded.
 */
int ft_nest_close(struct fixed_time_interval *interval, const void *caller);
void ft_stages_run(void);

/*
 * Before the end of @interval, if that will pad: ends the work. With @waits it returns 0 a
 * few microseconds before the deadline. Without, it returns the nanoseconds that the caller
 * may spend in its own event loop, and a late wake-up from there is forgiven.
 */
uint64_t ft_nest_poll(const struct fixed_time_interval *interval, bool waits);

/*
 * Ends @interval, if it is open, for a jump that may have come from a signal handler
 * anywhere in its begin or end. Unless the begin had returned, there is nothing to pad.
 */
int ft_nest_cut(struct fixed_time_interval *interval, bool has_begun);

/*
 * Ends the span at any depth, and the outer @ended intervals with it. Any others get a new
 * span, since their own end must be padded too; if there are none, ft_stages_run() must follow.
 * A span that has held nothing but a wait needs no pad. A forked child takes its inherited nest.
 */
int ft_nest_restart(unsigned int ended, bool pads);

/*
 * Exchanges the thread's nest with *@other, which is all zero or was given to this call before
 * on this thread. So a coroutine or a signal handler makes calls of its own, while the
 * deadline of the nest that has been set aside keeps running.
 */
void ft_nest_swap(struct ft_nest *other);

/* Adds a step's budget to the open call, if that began with a kind of key. In modes/steps.c. */
void ft_nest_key_step(struct ft_thread *thread, enum ft_key_step step);

/* Whether a call that began now would use its kind of key. */
static inline bool ft_nest_wants_kind(const struct fixed_time_interval *interval)
{
	const struct ft_plan *plan = interval->plan;

	return !ft_self.nest.depth && (plan->profiles || plan->key_budgets);
}

/* The work has waited in a way that the kernel does not see, as for its turn among coroutines. */
static inline void ft_nest_note_block(struct ft_nest *nest)
{
	nest->span.credit.blocked = true;
}

/* Whether the nest has been open for so long since @since_ns that its end may have been missed. */
static inline bool ft_nest_is_stale(const struct ft_nest *nest, uint64_t since_ns, uint64_t now_ns)
{
	return now_ns - since_ns > 4 * ft_deadline_allowed_ns(&nest->span.deadline) + FT_NS_PER_S;
}

#endif
