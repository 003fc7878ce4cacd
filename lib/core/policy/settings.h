/* SPDX-License-Identifier: MIT */
/* An interval as the process holds it: its plan now, and the memory that it has declared. */
#ifndef FT_SETTINGS_H
#define FT_SETTINGS_H

#include "core/pad/plan.h"
#include "policy.h"

#define FT_MAX_INTERVALS 1024
#define FT_MAX_REGIONS 16
#define FT_MAX_REGION_SIZE (1 << 30)

struct ft_region {
	const void *address;
	size_t size;
	bool writable;
};

struct fixed_time_interval {
	const struct ft_plan *_Atomic plan; /* read it once for each call */
	struct ft_shared *shared;
	uint16_t index;
	uint16_t section; /* its place in the policy file, from 1; 0 if made in code */
	atomic_bool warned_of_lateness, warned_of_blocks, warned_of_kind;
	char name[FT_NAME_SIZE];
	_Atomic size_t region_count;
	struct ft_region regions[FT_MAX_REGIONS];
	_Atomic size_t stack_top; /* warm mode: where in a page the work's stack should start */
};

#endif
