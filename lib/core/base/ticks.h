/* SPDX-License-Identifier: MIT */
/* Converts between nanoseconds and a clock's ticks. */
#ifndef FT_TICKS_H
#define FT_TICKS_H

#include <stdint.h>

#define FT_NS_PER_S 1000000000ULL

/* Clock ticks in a nanosecond, as a fixed-point number. */
#define FT_RATE_SHIFT 32

/* Decades away on any clock, yet a few of them add without wrapping. */
#define FT_FOREVER (1ULL << 61)

static inline uint64_t ft_saturate(unsigned __int128 value)
{
	return value < FT_FOREVER ? (uint64_t)value : FT_FOREVER;
}

/* Rounds up. */
static inline uint64_t ft_ticks(uint64_t ns, uint64_t rate)
{
	return ft_saturate(((unsigned __int128)ns * rate + (1ULL << FT_RATE_SHIFT) - 1) >>
			   FT_RATE_SHIFT);
}

static inline uint64_t ft_ns(uint64_t ticks, uint64_t rate)
{
	return ft_saturate(((unsigned __int128)ticks << FT_RATE_SHIFT) / rate);
}

#endif
