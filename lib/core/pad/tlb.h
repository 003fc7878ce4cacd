/* SPDX-License-Identifier: MIT */
/* Displaces the core's address translations, so that they are equally cold after any work. */
#ifndef FT_TLB_H
#define FT_TLB_H

#include <stdint.h>

/*
 * Once in each process and thread. Returns the nanoseconds to keep for a sweep,
 * or 0 if there is no address space for one.
 */
uint64_t ft_tlb_prepare(void);

/* Stops early at tick @limit. */
void ft_tlb_sweep(uint64_t limit);

#endif
