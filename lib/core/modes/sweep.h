/* SPDX-License-Identifier: MIT */
/* The eager cleanse, and a far shorter sweep of the L1 data cache alone. */
#ifndef FT_SWEEP_H
#define FT_SWEEP_H

#include "core/kernel/link.h"

/* Under the registry's lock. Calling it again in a forked child spares the first sweep its faults. */
int ft_sweep_init(void);

/* For a thread that relies on the library's own sweep. It warns once in a process. */
void ft_sweep_warn_if_partial(void);

/* The time to keep for the library's own sweep, from a cold start. Follows ft_sweep_init(). */
uint64_t ft_sweep_ns(void);

/* The module's sweep, without the privileged steps. */
void ft_sweep_unprivileged(void);

/*
 * The module's full cleanse, or else that sweep.
 * False if the thread has the module, and yet had to make do with the sweep.
 */
bool ft_sweep(struct ft_link *link);

/* In sweep_itlb.c. Call the first once; if that fails, the second does nothing. */
int ft_sweep_itlb_init(unsigned int pages);
void ft_sweep_itlb(void);

/* Call the first once. */
int ft_sweep_l1_init(void);
void ft_sweep_l1(void);

#endif
