/* SPDX-License-Identifier: MIT */
/* An interval as the process holds it: its settings now, and the memory that it has declared. */
#ifndef FT_SETTINGS_H
#define FT_SETTINGS_H

#include <stdatomic.h>

#include "policy.h"

#define FT_MAX_REGIONS 16
#define FT_MAX_REGION_SIZE (1 << 30)

struct ft_region {
	const void *address;
	size_t size;
	bool writable;
};

struct fixed_time_interval {
	char name[FT_NAME_SIZE];
	uint16_t index;
	uint16_t section; /* its place in the policy file, from 1; 0 if made in code */
	atomic_bool warned;
	/* By enum ft_key. A reload stores into it while other threads run. */
	_Atomic uint64_t value[FT_KEY_COUNT];
	/* Shared with forked relatives, or each new worker would get a new allowance. */
	_Atomic uint64_t *family_overtimes;
	_Atomic size_t region_count;
	struct ft_region regions[FT_MAX_REGIONS];
	_Atomic size_t stack_top; /* warm mode: where in a page the work's stack should start */
};

static inline uint64_t ft_setting(const struct fixed_time_interval *interval, enum ft_key key)
{
	return atomic_load_explicit(&interval->value[key], memory_order_relaxed);
}

#endif
