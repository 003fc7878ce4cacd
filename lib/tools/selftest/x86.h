/* SPDX-License-Identifier: MIT */
/* Code whose size and branches are exact, for the channels of the front end. In x86.S. */
#ifndef FT_SELFTEST_X86_H
#define FT_SELFTEST_X86_H

/* Twice the largest L1 instruction caches. */
#define FT_SLIDE_BYTES (128 << 10)

#ifndef __ASSEMBLER__
#include <stddef.h>

#pragma GCC visibility push(hidden)

/* Runs the last @bytes of a slide of NOPs with a jump in each line, @times over. */
void ft_x86_slide(size_t bytes, size_t times);

/* Runs 8 KiB of code a line at a time, in an order that no predictor can follow. */
void ft_x86_hop(void);

/* Runs more conditional branches than a predictor holds, near and far, all taken or none. */
void ft_x86_many_branches(size_t taken);

/* Runs a few hundred taken branches of each kind. */
void ft_x86_few_branches(void);

#pragma GCC visibility pop
#endif

#endif
