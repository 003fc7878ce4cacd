/* SPDX-License-Identifier: MIT */
/* What each thread keeps: its open intervals, and the level that it has reached. */
#ifndef FT_THREAD_H
#define FT_THREAD_H

#include "pad.h"
#include "steps.h"
#include "core/report/profile.h"
#include "core/modes/watchdog.h"

/* Deeper intervals are only counted, so an end that does not match goes unnoticed there. */
#define FT_CHECKED_DEPTH 32

/* The outermost open interval and those nested in it. It holds no pointer into itself. */
struct ft_open_call {
	struct fixed_time_interval *outermost;
	uint64_t depth;
	uint64_t base_blocks;
	uint64_t suspected_ns; /* when it last came to seem forgotten */
	uint64_t warm_budget_ns;
	bool pinned_for_call;
	bool work_ended;
	int work_error; /* what the end will return */
	struct ft_trial trial; /* only while profiling */
	struct ft_steps steps;
	struct ft_pad pad;
	uint16_t open[FT_CHECKED_DEPTH];
};

struct ft_thread {
	struct ft_open_call call;
	/* Nonzero in the library's own code, which may call a function that is hooked. */
	unsigned int busy;
	unsigned int shard;
	struct fixed_time_interval *unreviewed; /* its last call here may deserve a warning */
	struct ft_watch *watch;
	struct ft_link link;
	void (*abandon)(void); /* pads and closes the open call, should the thread exit inside it */
};

extern FT_THREAD_LOCAL struct ft_thread ft_self;

int ft_thread_init(void);

/* Links the thread to the kernel, unless it is already. */
int ft_thread_connect(struct ft_thread *thread);

/* On lookup, under the registry's lock: could this thread protect the interval? */
int ft_admit_check(const struct fixed_time_interval *interval);

/* On each call: the same, and sets up what is needed. */
int ft_admit(struct ft_thread *thread, const struct fixed_time_interval *interval);

/* The refusals that calls and tickets share. Only the first can return 0. */
int ft_admit_overtimes(const struct fixed_time_interval *interval);
int ft_refuse_reentry(const struct fixed_time_interval *interval);
int ft_refuse_length(const struct fixed_time_interval *interval, uint64_t length);

/* Both add @extra_ns to the budget. The second refuses the modes that must call the work. */
int ft_interval_open(struct fixed_time_interval *interval, uint64_t length, uint64_t extra_ns);
int ft_interval_begin(struct fixed_time_interval *interval, uint64_t length, uint64_t extra_ns);

/* The first half of fixed_time_end(). False, with nothing done, unless that end will pad. */
bool ft_interval_end_work(const struct fixed_time_interval *interval);

/* In the child of a fork. */
void ft_thread_fork(void);

static inline enum fixed_time_level ft_thread_level(const struct ft_thread *thread)
{
	if (thread->link.page->exclusive)
		return FIXED_TIME_LEVEL_EXCLUSIVE;
	return thread->link.page->counters ? FIXED_TIME_LEVEL_ISOLATION : FIXED_TIME_LEVEL_PADDING;
}

#endif
