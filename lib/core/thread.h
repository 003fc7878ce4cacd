/* SPDX-License-Identifier: MIT */
/* What each thread keeps: its open intervals, and its link to the kernel. */
#ifndef FT_THREAD_H
#define FT_THREAD_H

#include "core/base/error.h"
#include "core/pad/span.h"
#include "core/policy/settings.h"

/* Deeper intervals are only counted, so an end that does not match goes unnoticed there. */
#define FT_CHECKED_DEPTH 32

/*
 * A nest is the intervals that one chain of callers has open. The outermost owns
 * the span, and the others are only counted. It holds no pointer into itself.
 */
struct ft_nest {
	struct ft_span span;
	uint32_t depth;
	uint32_t busy; /* nonzero in the library's own code, which may call a hooked function */
	int work_error; /* what the end will return */
	uint64_t suspected_ns; /* when it last came to seem forgotten */
	uint16_t open[FT_CHECKED_DEPTH]; /* each interval's index */

	/* For modes/. */
	bool pinned_for_call;
	uint32_t step_depth; /* of the open step, if that is no deeper than the nest; or 0 */
	const struct ft_key_budget *key; /* NULL if the call has the section's budget */
	struct ft_span step; /* times the open step, in a profile */
};

/* A nest that was open at a fork. The child may return through it, or never. */
struct ft_inherited {
	struct ft_nest nest;
	struct ft_inherited *older;
};

struct ft_thread {
	struct ft_nest nest;
	struct ft_inherited *inherited;
	unsigned int shard;
	struct ft_watch *watch;
	struct ft_link link;
	void (*abandon)(void); /* pads and closes the nest, should the thread exit inside it */
};

extern FT_THREAD_LOCAL struct ft_thread ft_self;

int ft_thread_init(void);

/* Links the thread to the kernel, unless it is already. */
int ft_thread_connect(struct ft_thread *thread);

/* In the child of a fork. */
void ft_thread_fork(void);

/* Moves the open nest to @inherited, so that the child's own calls are not nested in it. */
void ft_thread_shelve(struct ft_thread *thread);

/* Brings the latest back for its end, if the thread has no call open. Returns whether it did. */
bool ft_thread_unshelve(struct ft_thread *thread);

static inline struct fixed_time_interval *ft_outermost(const struct ft_nest *nest)
{
	return nest->depth ? nest->span.plan->interval : NULL;
}

static inline enum fixed_time_level ft_thread_level(const struct ft_thread *thread)
{
	if (thread->link.page->exclusive)
		return FIXED_TIME_LEVEL_EXCLUSIVE;
	return thread->link.page->counters ? FIXED_TIME_LEVEL_ISOLATION : FIXED_TIME_LEVEL_PADDING;
}

#endif
