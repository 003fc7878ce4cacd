/* SPDX-License-Identifier: MIT */
/*
 * The shapes of the modelled caches, which are those that CPUID reports in the
 * guest. The model and the observer both place lines with these functions.
 */
#ifndef GEOMETRY_H
#define GEOMETRY_H

#include <stdint.h>

#define LINE_SIZE 64
#define PAGE_BYTES 4096
#define PAGE_LINES (PAGE_BYTES / LINE_SIZE)

#define L1_SETS 512 /* 64 KiB for data, and as much for code */
#define L1_WAYS 2
#define L2_SETS 512 /* 512 KiB */
#define L2_WAYS 16

/* 16 MiB. Each slice spans all the colours, and higher address bits choose the slice. */
#define L3_SLICES 8
#define L3_SLICE_SETS 2048
#define L3_SETS (L3_SLICES * L3_SLICE_SETS)
#define L3_COLOURS (L3_SLICE_SETS / PAGE_LINES)
#define L3_WAYS 16

/* In these, @line is a physical address divided by LINE_SIZE. */
static inline unsigned int l1_set(uint64_t line)
{
	return line % L1_SETS;
}

static inline unsigned int l2_set(uint64_t line)
{
	return line % L2_SETS;
}

static inline unsigned int l3_set(uint64_t line)
{
	unsigned int slice = 0;

	for (uint64_t high = line / L3_SLICE_SETS; high; high /= L3_SLICES)
		slice ^= high % L3_SLICES;
	return slice * L3_SLICE_SETS + line % L3_SLICE_SETS;
}

#endif
