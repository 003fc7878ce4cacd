/* SPDX-License-Identifier: MIT */
/* What each thread keeps: its open intervals, and the level that it has reached. */
#ifndef FT_THREAD_H
#define FT_THREAD_H

#include "pad.h"
#include "registry.h"

/* Deeper intervals are only counted, so an end that does not match goes unnoticed there. */
#define FT_CHECKED_DEPTH 32

struct ft_thread {
	struct fixed_time_interval *outermost;
	uint64_t depth;
	/* Nonzero in the library's own code, which may call a function that is hooked. */
	unsigned int busy;
	unsigned int shard;
	uint64_t overtimes, reviewed_overtimes;
	uint64_t base_blocks;
	uint64_t length; /* only while profiling */
	struct ft_link link;
	struct ft_pad pad;
	uint16_t open[FT_CHECKED_DEPTH];
};

extern FT_THREAD_LOCAL struct ft_thread ft_self;

int ft_thread_init(void);

/* Connects this thread if need be, and checks that it reaches the level @require. */
int ft_thread_meet(const char *name, uint64_t require);

/* In the child of a fork. */
void ft_thread_fork(void);

/* Pads and closes whatever is open on this thread. */
void ft_interval_abandon(void);

static inline enum fixed_time_level ft_thread_level(const struct ft_thread *thread)
{
	return thread->link.page->counters ? FIXED_TIME_LEVEL_ISOLATION : FIXED_TIME_LEVEL_PADDING;
}

#endif
