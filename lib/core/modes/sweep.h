/* SPDX-License-Identifier: MIT */
/* Sweeps of the data caches: the eager cleanse, and a far shorter one of the L1 alone. */
#ifndef FT_SWEEP_H
#define FT_SWEEP_H

#include "core/kernel/link.h"

/* Under the registry's lock. */
int ft_sweep_init(void);

/*
 * The module's full cleanse, or else a sweep of the L1 data cache and the L2.
 * False if the thread has the module, and yet had to make do with the sweep.
 */
bool ft_sweep(struct ft_link *link);

/* Call the first once. */
int ft_sweep_l1_init(void);
void ft_sweep_l1(void);

#endif
