// SPDX-License-Identifier: MIT
/* Sizes and arms the stages. stages_x86.S runs them. */
#include <string.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "stages.h"

#define DELAY_MAX (FT_DELAY_MIN + FT_DELAY_MASK)
#define TIMED_DELAYS 8

struct armed {
	uint64_t point; /* 0 when there is nothing to run */
	uint64_t gap;
	uint8_t noise[FT_NOISE_BYTES];
};

_Static_assert(offsetof(struct armed, point) == FT_ARMED_POINT &&
		       offsetof(struct armed, gap) == FT_ARMED_GAP &&
		       offsetof(struct armed, noise) == FT_ARMED_NOISE,
	       "stages_x86.S");
_Static_assert(FT_STAGES <= FT_NOISE_BYTES, "a random byte for each stage");

__attribute__((used, visibility("hidden"))) FT_THREAD_LOCAL struct armed ft_armed_stages;

static uint64_t gap; /* in ticks */

/* In one loop: the cost of leaving it changes with what the predictor has learnt. */
static void longest_delays(void)
{
	ft_x86_delay(TIMED_DELAYS * DELAY_MAX);
}

/*
 * A stage holds its longest delay and two readings: the one by which the stage
 * before overshot its point, and a turn of its own spin. The time of a third is for
 * its random branches. The quarter is for mispredicted exits and a core that slows
 * down. A stage that still misses its point only adds its delay, and since most
 * delays are far shorter than the longest, the next one catches up.
 */
void ft_stages_init(void)
{
	gap = ft_clock_cost(longest_delays) / TIMED_DELAYS * 5 / 4 + 3 * ft_clock.read_cost;
}

void ft_stages_arm(uint64_t point, const uint8_t noise[FT_NOISE_BYTES])
{
	/* The other clock is read by a C function, so its stages cannot wait until last. */
	for (int stage = 0; !ft_clock.tsc && stage < FT_STAGES; stage++) {
		ft_x86_delay(FT_DELAY_MIN + (noise[stage] & FT_DELAY_MASK));
		point += gap;
		ft_clock_spin(point);
	}
	ft_armed_stages.gap = gap;
	memcpy(ft_armed_stages.noise, noise, sizeof(ft_armed_stages.noise));
	ft_armed_stages.point = ft_clock.tsc ? point : 0;
}
