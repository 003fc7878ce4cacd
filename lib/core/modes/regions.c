// SPDX-License-Identifier: MIT
/* The memory that an interval declares, and where a stack disturbs it least. */
#include <errno.h>

#include "core/base/x86.h"
#include "mode.h"
#include "regions.h"

#define L1_SETS (FT_L1_WAY_SIZE / FT_CACHE_LINE)
/* The stack that a cipher's round function and its caller use. */
#define STACK_LINES 8

/* The offset in a page below which STACK_LINES sets hold the fewest lines of the regions. */
static size_t quietest_stack_top(const struct fixed_time_interval *interval)
{
	size_t lines[L1_SETS] = { 0 }, best = 0, fewest = SIZE_MAX;

	for (size_t i = 0; i < interval->region_count; i++) {
		uintptr_t start = (uintptr_t)interval->regions[i].address;
		uintptr_t last = (start + interval->regions[i].size - 1) / FT_CACHE_LINE;

		for (uintptr_t line = start / FT_CACHE_LINE; line <= last; line++)
			lines[line % L1_SETS]++;
	}
	for (size_t top = 0; top < L1_SETS; top++) {
		size_t shared = 0;

		for (size_t below = 1; below <= STACK_LINES; below++)
			shared += lines[(top - below) % L1_SETS];
		if (shared < fewest) {
			fewest = shared;
			best = top;
		}
	}
	return best * FT_CACHE_LINE;
}

int ft_regions_add(struct fixed_time_interval *interval, struct ft_region region)
{
	size_t slot = interval->region_count;

	if (!region.address || !region.size || region.size > FT_MAX_REGION_SIZE)
		return ft_fail(EINVAL, "[%s]: a region needs an address and 1 to %d bytes",
			       interval->name, FT_MAX_REGION_SIZE);
	if (slot == FT_MAX_REGIONS)
		return ft_fail(ENOSPC, "[%s] has %d regions, which is the limit; join some",
			       interval->name, FT_MAX_REGIONS);
	interval->regions[slot] = region;
	interval->region_count = slot + 1;
	interval->stack_top = quietest_stack_top(interval);
	return 0;
}

void ft_regions_load(const struct fixed_time_interval *interval)
{
	for (size_t i = 0, count = interval->region_count; i < count; i++)
		ft_x86_load(interval->regions[i].address, interval->regions[i].size);
}

void ft_regions_evict(const struct fixed_time_interval *interval)
{
	for (size_t i = 0, count = interval->region_count; i < count; i++)
		ft_x86_evict(interval->regions[i].address, interval->regions[i].size);
	ft_x86_drain();
}

/* Warm mode saves just these loads, and warms only after a miss. */
static bool applies(const struct ft_plan *plan)
{
	return plan->interval->region_count && plan->value[FT_KEY_MODE] != FIXED_TIME_MODE_WARM;
}

static int load_before(struct ft_thread *thread, const struct ft_plan *plan,
		       const struct ft_request *request)
{
	(void)request;
	if (!thread->nest.depth)
		ft_regions_load(plan->interval);
	return 0;
}

/* Else the caller's next load could tell which lines the work had touched. */
static void load_after(struct ft_thread *thread)
{
	ft_regions_load(ft_outermost(&thread->nest));
}

const struct ft_mode ft_mode_regions = {
	.applies = applies,
	.enter = load_before,
	.end_work = load_after,
};
