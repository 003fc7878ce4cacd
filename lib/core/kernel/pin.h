/* SPDX-License-Identifier: MIT */
/* Gives a thread a core of its own: one CPU, real-time priority, and no stranger on its sibling. */
#ifndef FT_PIN_H
#define FT_PIN_H

#include <sched.h>
#include <stdbool.h>

/* What to restore. */
struct ft_pin {
	bool held;
	int policy;
	struct sched_param parameters;
	cpu_set_t affinity;
	int lone_cpu; /* one more than a CPU found to have no sibling, to spare looking again */
};

/* Whether ft_pin_take() can succeed, as far as that shows without changing anything. */
int ft_pin_check(void);

/* Whether this thread may use a CPU that has no SMT sibling. */
int ft_pin_check_alone(void);

/* With @alone, other users must also be kept off the core's SMT siblings. */
int ft_pin_take(struct ft_pin *pin, bool alone);
void ft_pin_give_back(struct ft_pin *pin);

/* Moves to a core that is both isolated and tickless, if there is one that it may use. */
void ft_pin_seek_quiet_core(void);

bool ft_has_capability(unsigned int capability);

#endif
