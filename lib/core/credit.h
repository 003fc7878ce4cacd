/* SPDX-License-Identifier: MIT */
/* Credit: the time that a call spent waiting for a CPU, which extends its deadline. */
#ifndef FT_CREDIT_H
#define FT_CREDIT_H

#include "core/kernel/link.h"
#include "core/policy/settings.h"

struct ft_credit {
	const struct fixed_time_interval *interval;
	enum ft_stall_rule rule;
	bool clocked; /* the call reads the CPU clock; one with a short budget does not */
	bool work_checked; /* the work is known not to have blocked */
	bool due; /* it has been away for longer than its headroom takes */
	uint64_t base_cpu_ns, base_blocks;
	uint64_t away_ns; /* off the CPU for any reason, at the latest reading */
};

/* Chooses the call's rule, and counts the thread's blocks so far. Its time varies. */
void ft_credit_prepare(struct ft_credit *credit, struct ft_link *link,
		       const struct fixed_time_interval *interval, uint64_t budget_ns);

/* Just before the wall clock's first reading. */
void ft_credit_start(struct ft_credit *credit, struct ft_link *link);

/* Updates @credit->away_ns. @elapsed_ns is the call's age by the wall clock. */
void ft_credit_measure(struct ft_credit *credit, struct ft_link *link, uint64_t elapsed_ns);

/*
 * After the work: adds to @events what the module has not counted already.
 * @spare_ns is the time that the call has left. If the work turns out to have
 * blocked, the rule changes and @events is cleared.
 */
void ft_credit_grant(struct ft_credit *credit, struct ft_link *link, uint64_t budget_ns,
		     uint64_t spare_ns, struct ft_events *events);

#endif
