/* SPDX-License-Identifier: MIT */
/* Pads that are known to leak, kept to show that the tests can see a leak. Times are TSC ticks. */
#ifndef BASELINES_H
#define BASELINES_H

#include "core/base/x86.h"

#define FIGURE3_ROUNDS 5
#define FIGURE3_DELAY_MIN 46

static inline void naive_pad(uint64_t start, uint64_t budget)
{
	while (ft_x86_tsc() < start + budget)
		;
}

/*
 * Figure 3 of Braun, Jana and Boneh, with a second budget as its overtime step.
 * There is no interrupt counter natively, so that term is zero.
 */
static inline void figure3_pad(uint64_t start, uint64_t budget, const uint8_t *noise)
{
	for (int round = 0; round < FIGURE3_ROUNDS; round++)
		ft_x86_delay(FIGURE3_DELAY_MIN + noise[round]);
	naive_pad(start, ft_x86_tsc() < start + budget ? budget : 2 * budget);
}

#endif
