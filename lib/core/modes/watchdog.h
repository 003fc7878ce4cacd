/* SPDX-License-Identifier: MIT */
/* Ends the process when work runs far past its budget, as verified constant-trace code cannot. */
#ifndef FT_WATCHDOG_H
#define FT_WATCHDOG_H

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* One for each watched thread, which writes it with no system call. */
struct ft_watch {
	_Alignas(64) _Atomic uint64_t turn; /* odd during the work */
	_Atomic uint64_t limit_ns;
	const char *_Atomic name;
	_Atomic clockid_t clock; /* the thread's CPU time; 0 while the slot is free */
};

/* Starts the watchdog's thread if this process has none yet. */
int ft_watchdog_join(struct ft_watch **watch);

void ft_watchdog_fork(void);

static inline void ft_watch_start(struct ft_watch *watch, const char *name, uint64_t limit_ns)
{
	atomic_store_explicit(&watch->name, name, memory_order_relaxed);
	atomic_store_explicit(&watch->limit_ns, limit_ns, memory_order_relaxed);
	atomic_store_explicit(&watch->turn, watch->turn | 1, memory_order_release);
}

static inline void ft_watch_stop(struct ft_watch *watch)
{
	atomic_store_explicit(&watch->turn, (watch->turn | 1) + 1, memory_order_release);
}

#endif
