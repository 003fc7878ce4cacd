/* SPDX-License-Identifier: MIT */
/* Edits to the policy of a running process. */
#ifndef FT_RELOAD_H
#define FT_RELOAD_H

#include "core/report/status.h"

/* @intervals are those of @running, in its order. The caller holds the registry's lock. */
void ft_reload(const char *path, const struct ft_policy *running,
	       struct fixed_time_interval *intervals);

#endif
