/* SPDX-License-Identifier: MIT */
/* What every call passes before its span begins, whether a thread or a ticket will hold that. */
#ifndef FT_ADMIT_H
#define FT_ADMIT_H

#include "thread.h"

/* Takes up any edit, and finds the plan. Fails if this thread must not run the work. */
int ft_admit(struct ft_thread *thread, const struct fixed_time_interval *interval, uint64_t length,
	     const struct ft_plan **plan);

int ft_refuse_reentry(const struct fixed_time_interval *interval);

#endif
