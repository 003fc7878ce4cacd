/* SPDX-License-Identifier: MIT */
/* What is public about a call, and so may set its deadline: its kind of key, and its steps. */
#ifndef FT_STEPS_H
#define FT_STEPS_H

#include "core/policy/key_budgets.h"
#include "core/report/profile.h"

struct ft_thread;

struct ft_steps {
	const struct ft_key_budget *key; /* NULL if the call has the section's budget */
	uint64_t depth; /* of the open step, if it is no deeper than the call is; or 0 */
	uint8_t profiled_kind;
	struct ft_trial trial; /* the open step's, while profiling */
};

/* Before a call: returns its budget. @kind may be NULL. */
uint64_t ft_steps_prepare(struct ft_steps *steps, struct fixed_time_interval *interval,
			  const char *kind);

/* Before @interval opens inside the thread's call: if it is a step of that, adds its budget. */
int ft_steps_enter(struct ft_thread *thread, const struct fixed_time_interval *interval,
		   uint64_t length);

/* Before a nested interval closes. */
void ft_steps_leave(struct ft_thread *thread);

#endif
