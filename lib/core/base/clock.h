/* SPDX-License-Identifier: MIT */
/* The clock that the pad waits on: the TSC if the kernel trusts it, else CLOCK_MONOTONIC. */
#ifndef FT_CLOCK_H
#define FT_CLOCK_H

#include <stdbool.h>
#include <time.h>

#include "ticks.h"
#include "x86.h"

/* Written once, by ft_clock_init(). */
extern struct ft_clock {
	bool tsc;
	bool omits_softirqs; /* the CPU clock does, even those that a system call runs itself */
	uint64_t rate; /* see FT_RATE_SHIFT */
	uint64_t read_cost; /* in ticks */
	uint64_t step; /* the most that a reading can be stale, in ticks */
} ft_clock;

int ft_clock_init(void);

/*
 * ft_clock_init() points this at the kernel's own function: another preload may
 * replace libc's. Weak, so that a program can use this header without clock.c.
 */
__attribute__((weak, visibility("hidden"))) typeof(clock_gettime) *ft_clock_gettime = clock_gettime;

/* Zero if the clock cannot be read. */
static inline uint64_t ft_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	ft_clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t ft_clock_monotonic(void)
{
	return ft_clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t ft_clock_read(void)
{
	return __builtin_expect(ft_clock.tsc, 1) ? ft_x86_tsc() : ft_clock_monotonic();
}

/* Returns the first reading at or after @target. */
static inline uint64_t ft_clock_spin(uint64_t target)
{
	uint64_t now;

	do {
		now = ft_clock_read();
	} while (now < target);
	return now;
}

/* The ticks that one run of @action takes when nothing disturbs it. */
uint64_t ft_clock_cost(void (*action)(void));

#endif
