/* SPDX-License-Identifier: MIT */
/* Intel's restricted transactional memory. The tests link a scripted stand-in for rtm.c. */
#ifndef FT_RTM_H
#define FT_RTM_H

#include <stdbool.h>

#define FT_RTM_COMMITTED (~0U)

/* Bits of the CPU's abort status. With none set, an interrupt, fault or system call caused it. */
#define FT_RTM_EXPLICIT (1U << 0)
#define FT_RTM_CONFLICT (1U << 2)
#define FT_RTM_CAPACITY (1U << 3)

/* What CPUID says. */
bool ft_rtm_offered(void);

/* Runs body(arg) in one transaction. If that aborts, none of it has happened. */
unsigned int ft_rtm_attempt(void (*body)(void *), void *arg);

#endif
