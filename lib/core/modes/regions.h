/* SPDX-License-Identifier: MIT */
/* The memory that an interval declares. */
#ifndef FT_REGIONS_H
#define FT_REGIONS_H

#include "core/policy/settings.h"

/* Adding needs the registry's lock. */
int ft_regions_add(struct fixed_time_interval *interval, struct ft_region region);
void ft_regions_load(const struct fixed_time_interval *interval);
void ft_regions_evict(const struct fixed_time_interval *interval);

#endif
