/* SPDX-License-Identifier: GPL-2.0 */
/* What one user may take: a number of descriptors, and a rate of work on each core. */
#ifndef FT_QUOTA_H
#define FT_QUOTA_H

#include <linux/ktime.h>
#include <linux/uidgid.h>

enum ft_meter { FT_METER_CLEANSE, FT_METER_SPIN, FT_METER_EVENT, FT_METER_COUNT };

/* The caller, or the owner of its outermost user namespace: more IDs buy no more quota. */
kuid_t ft_quota_payer(void);

int ft_quota_open(kuid_t payer);
void ft_quota_close(kuid_t payer);

/*
 * Meters belong to this CPU, and work in any context but an NMI. A user earns
 * one nanosecond of credit in each, and can save up one second.
 */
void ft_quota_charge(enum ft_meter meter, kuid_t payer, u64 cost_ns);

/* When the user's debt will be paid, on CLOCK_MONOTONIC; 0 if there is none. */
ktime_t ft_quota_due(enum ft_meter meter, kuid_t payer);

#endif
