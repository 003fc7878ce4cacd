/* SPDX-License-Identifier: MIT */
/* Credit: the time that a call spent waiting for a CPU, which extends its deadline. */
#ifndef FT_CREDIT_H
#define FT_CREDIT_H

#include "core/kernel/link.h"
#include "deadline.h"
#include "plan.h"

/* A call with a budget up to this makes no system call, so only the module can credit it. */
#define FT_SHORT_BUDGET_NS 25000

/* What a stall does to a deadline, and why. The status page shows these numbers. */
enum ft_stall_rule {
	FT_CREDITS = 1,
	FT_ABSORBS_BY_POLICY,
	FT_ABSORBS_SHORT,
	FT_ABSORBS_BLOCKED, /* for a while, since its calls have blocked */
	FT_ABSORBS_BLIND, /* the CPU clock or getrusage() is out of reach */
};

/* A thread's totals. Without the module, @events has only preemptions, which earn nothing. */
struct ft_usage {
	struct ft_events events;
	uint64_t blocks, cpu_ns;
};

struct ft_credit {
	const struct ft_link_page *page; /* NULL if the call belongs to no thread */
	struct ft_usage base;
	uint64_t away_ns; /* off the CPU for any reason, at the latest reading */
	uint8_t rule; /* enum ft_stall_rule */
	bool clocked; /* it may make system calls */
	bool blocked;
	bool due; /* it has been away for longer than its headroom takes */
	bool granted; /* and that was not its own doing, so @away_ns extends its deadline */
};

/* With @clocked this makes system calls, and @cpu_ns is 0 if they fail. */
struct ft_usage ft_usage_read(const struct ft_link_page *page, bool clocked);

/* The ticks to keep for such a reading when it runs cold; 0 if the readings are of no use. */
uint64_t ft_usage_cost(void);

/* The rule for a call that begins now. */
enum ft_stall_rule ft_credit_rule(const struct ft_plan *plan, bool clocked, bool has_module);

/* Under credit, before the wall clock's first reading. The page, the rule and @clocked are set. */
void ft_credit_start(struct ft_credit *credit);

/* Just after the last of them, since an interrupt before it must earn nothing. */
void ft_credit_start_counting(struct ft_credit *credit);

/* As the work ends. True if it blocked, and the interval's next calls will absorb for that. */
bool ft_credit_end_work(struct ft_credit *credit, const struct ft_plan *plan, uint64_t start_ns);

/* Updates @credit->away_ns. @elapsed_ns is the call's age by the wall clock. */
void ft_credit_measure(struct ft_credit *credit, uint64_t elapsed_ns);

/* Asks the kernel what the call has lost by that age, and keeps it if it is more than headroom. */
void ft_credit_claim(struct ft_credit *credit, uint64_t elapsed_ns, uint64_t budget_ns);

/* What the call has claimed, and what the module has counted. It makes no system call. */
struct ft_events ft_credit_earned(const struct ft_credit *credit);

#endif
