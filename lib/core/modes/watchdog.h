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

void ft_watchdog_fork(void);

#endif
