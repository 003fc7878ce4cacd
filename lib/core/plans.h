/* SPDX-License-Identifier: MIT */
/* Makes plans. The caller holds the registry's lock. */
#ifndef FT_PLANS_H
#define FT_PLANS_H

#include "core/policy/settings.h"

/*
 * Gives @interval a new plan from @value, which is by enum ft_key. @key_budgets is
 * that key's text, which has been checked, or NULL. Fails only for lack of memory.
 */
int ft_plan_set(struct fixed_time_interval *interval, const uint64_t *value,
		const char *key_budgets);

/* Likewise with the settings that it has, after it has declared a region. */
int ft_plan_renew(struct fixed_time_interval *interval);

#endif
