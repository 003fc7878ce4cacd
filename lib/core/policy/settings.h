/* SPDX-License-Identifier: MIT */
/* An interval as the process holds it: its settings now, and the memory that it has declared. */
#ifndef FT_SETTINGS_H
#define FT_SETTINGS_H

#include <stdatomic.h>

#include "policy.h"

#define FT_MAX_INTERVALS 1024
#define FT_MAX_REGIONS 16
#define FT_MAX_REGION_SIZE (1 << 30)

/* A call with a budget up to this makes no system call, so only the module can credit it. */
#define FT_SHORT_BUDGET_NS 25000

/* What a stall does to a deadline, and why. The status page shows these numbers. */
enum ft_stall_rule {
	FT_CREDITS = 1,
	FT_ABSORBS_BY_POLICY,
	FT_ABSORBS_SHORT,
	FT_ABSORBS_FOR_NOW, /* the process is out of descriptors or memory */
	/* These two are for good. */
	FT_ABSORBS_BLOCKED,
	FT_ABSORBS_BLIND, /* the CPU clock or /proc is out of reach */
};

/* Shared with forked relatives, or each new worker would start with a clean record. */
struct ft_family {
	_Atomic uint64_t overtimes;
	_Atomic enum ft_stall_rule fallen_to; /* 0 while it may earn credit */
	atomic_bool warned_of_unheld, ends_at_return; /* under until = reply */
};

struct ft_region {
	const void *address;
	size_t size;
	bool writable;
};

struct fixed_time_interval {
	char name[FT_NAME_SIZE];
	uint16_t index;
	uint16_t section; /* its place in the policy file, from 1; 0 if made in code */
	atomic_bool warned, warned_of_fall, warned_of_kind;
	/* By enum ft_key. A reload stores into it while other threads run. */
	_Atomic uint64_t value[FT_KEY_COUNT];
	struct ft_key_budgets *_Atomic key_budgets; /* NULL until the policy has some */
	struct ft_family *family;
	_Atomic size_t region_count;
	struct ft_region regions[FT_MAX_REGIONS];
	_Atomic size_t stack_top; /* warm mode: where in a page the work's stack should start */
};

static inline uint64_t ft_setting(const struct fixed_time_interval *interval, enum ft_key key)
{
	return atomic_load_explicit(&interval->value[key], memory_order_relaxed);
}

/* A system call would undo warm mode. */
static inline bool ft_is_clocked(const struct fixed_time_interval *interval, uint64_t budget_ns)
{
	return budget_ns > FT_SHORT_BUDGET_NS &&
	       ft_setting(interval, FT_KEY_MODE) != FIXED_TIME_MODE_WARM;
}

/* A sleeper takes no interrupts and meets no preemption, so their count would follow the work. */
static inline enum ft_stall_rule ft_stall_rule(const struct fixed_time_interval *interval,
					       uint64_t budget_ns, bool has_module)
{
	if (ft_setting(interval, FT_KEY_STALLS) == FIXED_TIME_STALLS_ABSORB ||
	    ft_setting(interval, FT_KEY_WAIT) == FIXED_TIME_WAIT_SLEEP)
		return FT_ABSORBS_BY_POLICY;
	if (interval->family->fallen_to)
		return interval->family->fallen_to;
	return has_module || ft_is_clocked(interval, budget_ns) ? FT_CREDITS : FT_ABSORBS_SHORT;
}

#endif
