/* SPDX-License-Identifier: GPL-2.0 */
/* The TSC, and the privileged routines of x86.S. */
#ifndef FT_X86_H
#define FT_X86_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/time64.h>

#include <asm/msr.h>
#include <asm/tsc.h>

void ft_x86_fill_return_buffer(void);
void ft_x86_toggle_global_pages(void);
void ft_x86_clear_buffers(void);

/* Waits use the TSC: with interrupts off, the system's clock need not advance. */
static inline u64 ft_x86_ticks(void)
{
	return rdtsc_ordered();
}

static inline u64 ft_x86_ns_to_ticks(u64 ns)
{
	return mul_u64_u32_div(ns, tsc_khz, NSEC_PER_MSEC);
}

/* Saturates after days, since the division traps if its result overflows. */
static inline u64 ft_x86_ticks_to_ns(u64 ticks)
{
	return mul_u64_u32_div(min(ticks, 1ULL << 50), NSEC_PER_MSEC, tsc_khz);
}

/* No PAUSE: it makes the exit coarser, and invites a hypervisor to take the CPU. */
static inline void ft_x86_spin(u64 start, u64 ticks)
{
	while (ft_x86_ticks() - start < ticks)
		;
}

#endif
