/* SPDX-License-Identifier: MIT */
/* What the scheduler says of the calling thread, with no module. */
#ifndef FT_SCHED_H
#define FT_SCHED_H

#include <stdbool.h>
#include <stdint.h>

/* One thread's latest readings. All zero at first, and again in a forked child. */
struct ft_sched {
	uint64_t read_ns; /* CLOCK_MONOTONIC, just after @cpu_ns */
	uint64_t cpu_ns;
	bool kept_cpu; /* between that reading and the one before */
	uint64_t blocks; /* voluntary switches */
	const void *counted_for; /* the caller's own: who may rely on @blocks */
	uint64_t tid;
};

/* The thread's CPU time, by a system call. Zero if that is denied. */
uint64_t ft_sched_cpu_ns(struct ft_sched *sched);

/* Updates @sched->blocks. It takes tens of microseconds. */
int ft_sched_count_blocks(struct ft_sched *sched);

/* How late the kernel may end a sleep. If /proc is out of reach, the last value that was seen. */
uint64_t ft_sched_timer_slack_ns(struct ft_sched *sched);

#endif
