/* SPDX-License-Identifier: GPL-2.0 */
/* The shape of the CPU's caches. */
#ifndef FT_GEOMETRY_H
#define FT_GEOMETRY_H

enum ft_cache_level { FT_L1D, FT_L1I, FT_L2, FT_L3, FT_CACHE_COUNT };

/* In bytes. All zero if CPUID does not describe the cache. */
struct ft_cache {
	unsigned int size, ways, line;
	unsigned int sharers; /* how many APIC IDs it can serve; 0 if CPUID does not say */
};

/* Of each kind, the largest that any online CPU has: hybrid cores differ. */
void ft_geometry_read(struct ft_cache caches[FT_CACHE_COUNT]);

/* Of the CPU that the caller is bound to. At least 1. */
unsigned int ft_geometry_l2_sharers(void);

#endif
