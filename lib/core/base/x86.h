/* SPDX-License-Identifier: MIT */
/* The x86-64 instructions that the pad needs. */
#ifndef FT_X86_H
#define FT_X86_H

#include <stddef.h>
#include <stdint.h>

#define FT_CACHE_LINE 64
/* Addresses this far apart share a set of the L1 data cache. */
#define FT_L1_WAY_SIZE 4096

/* Fenced on both sides, so that no work drifts across the reading. */
static inline uint64_t ft_x86_tsc(void)
{
	uint32_t low, high;

	__asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

/* Stores that the work left in flight would otherwise retire after the pad. */
static inline void ft_x86_drain(void)
{
	__asm__ volatile("mfence" : : : "memory");
}

/*
 * One cycle for each iteration; @iterations is at least 1. Unrolled, because a
 * core with a busy SMT sibling takes a branch only every other cycle.
 */
static inline void ft_x86_delay(uint32_t iterations)
{
	__asm__ volatile(".p2align 4\n1: dec %0; jz 2f; dec %0; jnz 1b\n2:"
			 : "+r"(iterations)
			 :
			 : "cc", "memory");
}

/* An address inside [@address, @address + @size) for each cache line that it touches. */
#define ft_for_each_line(at, address, size)                                             \
	for (uintptr_t at = (uintptr_t)(address); (at) < (uintptr_t)(address) + (size); \
	     (at) = ((at) | (FT_CACHE_LINE - 1)) + 1)

/* Loads each cache line of a region. A prefetch is only a hint, and may be dropped. */
static inline void ft_x86_load(const void *address, size_t size)
{
	ft_for_each_line(at, address, size)
		__asm__ volatile("cmpb $0, (%0)" : : "r"(at) : "cc", "memory");
}

/* Writes each line without changing it. */
static inline void ft_x86_rewrite(void *address, size_t size)
{
	ft_for_each_line(at, address, size)
		__asm__ volatile("orb $0, (%0)" : : "r"(at) : "cc", "memory");
}

static inline void ft_x86_evict(const void *address, size_t size)
{
	ft_for_each_line(at, address, size)
		__asm__ volatile("clflush (%0)" : : "r"(at) : "memory");
}

/* Like ft_x86_load(), for memory that may not be mapped or readable. */
static inline void ft_x86_prefetch(uintptr_t address, size_t size)
{
	for (size_t offset = 0; offset < size; offset += FT_CACHE_LINE)
		__asm__ volatile("prefetcht0 (%0)" : : "r"(address + offset));
}

/* Calls deeper than any return predictor remembers, and returns. In x86.S. */
void ft_x86_forget_returns(void) __attribute__((visibility("hidden")));

/* Fills the instruction cache and the branch predictors with a fixed path. In x86.S. */
void ft_x86_displace_branches(void) __attribute__((visibility("hidden")));

#endif
