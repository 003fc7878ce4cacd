/* SPDX-License-Identifier: MIT */
/* The process's intervals: those of its policy file, and those made in code. */
#ifndef FT_REGISTRY_H
#define FT_REGISTRY_H

#include "core/report/status.h"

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

static inline struct ft_status_interval *ft_counters_of(const struct fixed_time_interval *interval)
{
	return &ft_status->intervals[interval->index];
}

/* Sets up the clock, the pad and the status page, once. */
int ft_registry_start(void);

/* Takes up edits to the policy file. Looks at most once a second. */
void ft_registry_refresh(void);

/* Says, once, that so many calls are late that the budget must be wrong. */
void ft_interval_review(struct fixed_time_interval *interval);

/* Adding needs the registry's lock. */
int ft_regions_add(struct fixed_time_interval *interval, struct ft_region region);
void ft_regions_load(const struct fixed_time_interval *interval);
void ft_regions_evict(const struct fixed_time_interval *interval);

#endif
