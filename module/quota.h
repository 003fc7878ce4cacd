/* SPDX-License-Identifier: GPL-2.0 */
/* What one domain may take: a number of descriptors, and a rate of work on each core. */
#ifndef FT_QUOTA_H
#define FT_QUOTA_H

#include <linux/ktime.h>

#include "domain.h"

enum ft_meter { FT_METER_CLEANSE, FT_METER_SPIN, FT_METER_EVENT, FT_METER_COUNT };

int ft_quota_open(struct ft_domain payer);
void ft_quota_close(struct ft_domain payer);

/*
 * Meters belong to this CPU's cluster, and work in any context but an NMI. A
 * domain earns one nanosecond of credit in each, and can save up one second.
 */
void ft_quota_charge(enum ft_meter meter, struct ft_domain payer, u64 cost_ns);

/* When the domain's debt was or will be paid, on CLOCK_MONOTONIC. */
ktime_t ft_quota_paid_at(enum ft_meter meter, struct ft_domain payer);

/* The same, but 0 if that time has passed. */
ktime_t ft_quota_due(enum ft_meter meter, struct ft_domain payer);

#endif
