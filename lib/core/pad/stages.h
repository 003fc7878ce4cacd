/* SPDX-License-Identifier: MIT */
/*
 * The stages, which hide how the wait for the deadline ended.
 *
 * That wait leaves two traces of the work: the phase at which its loop saw the
 * deadline, and a branch history that follows its number of turns. Each stage blurs
 * both with random branches and a random delay, then spins to a fixed point, so that
 * it hands on less of them than it was given.
 *
 * Any instruction after the last stage runs faster or slower for what the work
 * left in the caches and predictors. So the stages are first armed, then all the
 * bookkeeping is done, and they run last, with one return to the caller after them.
 */
#ifndef FT_STAGES_H
#define FT_STAGES_H

/* Only the tests and benchmarks build with another number. */
#ifndef FT_STAGES
#define FT_STAGES 7
#endif

/* One for each stage. */
#define FT_NOISE_BYTES 8

/* The shortest loop whose time grows by a cycle for each further iteration. */
#define FT_DELAY_MIN 46

/* The most that a stage adds to it. The spread covers a turn of the spin, about 100 cycles. */
#define FT_DELAY_MASK 0x7f

/* Offsets in the thread's ft_armed_stages, for stages_x86.S; stages.c asserts them. */
#define FT_ARMED_POINT 0
#define FT_ARMED_GAP 8
#define FT_ARMED_NOISE 16

#ifndef __ASSEMBLER__

#include <stdint.h>

/* Sizes the stages for this CPU. Follows ft_clock_init(). */
void ft_stages_init(void);

/* The first stage starts at tick @point. */
void ft_stages_arm(uint64_t point, const uint8_t noise[FT_NOISE_BYTES]);

/* Runs the armed stages, if any, and returns @result. Make it a tail call. */
int ft_stages_return(int result) __attribute__((visibility("hidden")));

#endif
#endif
