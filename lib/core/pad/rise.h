/* SPDX-License-Identifier: MIT */
/*
 * The rise: the rung of the ladder on which an interval's calls start.
 *
 * A miss raises it for every later call, so that what leaks is the number of changes
 * and not the number of calls. This is predictive mitigation (Askarov, Zhang and
 * Myers, CCS 2010 and 2011). docs/threat-model.md derives the bound from the constants
 * in rise.c. Nothing here reads a clock, so a test can live through a day.
 */
#ifndef FT_RISE_H
#define FT_RISE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FT_SIZE_CLASSES 3

/* One call raises the budget by no more, so that one long stop cannot make every call that long. */
#define FT_MOST_RUNGS_FOR_A_CALL 2

/*
 * The host's stalls make short budgets miss, in proportion to the time spent working. So
 * a few misses may be owed, and each FT_NOISE_BUDGETS of work pay one off. Up to a brief
 * budget, any one stall costs a rung, so misses by just one rung have a larger account.
 */
#define FT_LONG_BUDGET_NS 10000000
#define FT_BRIEF_BUDGET_NS 100000
#define FT_NOISE_BUDGETS 16
#define FT_BRIEF_NOISE_BUDGETS 8

/* All that falls or rises together, so that one compare-and-swap changes it. */
union ft_rungs {
	uint64_t word;
	struct {
		uint8_t of_size[FT_SIZE_CLASSES];
		uint8_t doublings; /* of the hold */
		uint32_t since_s; /* the latest change */
	};
};

/* Every process that serves the interval writes this. All zero at first. */
struct ft_rise {
	_Atomic uint64_t rungs;
	_Atomic uint64_t raises;
	_Atomic uint64_t next_pardon_ns;
	_Atomic uint32_t owed, briefly_owed; /* for misses that were put down to noise */
	_Atomic uint64_t blocks; /* see credit.c */
};

struct ft_miss {
	unsigned int size_class;
	unsigned int rung; /* the one that it asks for */
	uint64_t missed_ns; /* the budget that was too short */
};

enum ft_verdict { FT_COVERED, FT_PARDONED, FT_RISEN };

static inline unsigned int ft_size_class(uint64_t length)
{
	return (length >= 4 << 10) + (length >= 128 << 10);
}

/*
 * In each of these, @budget_ns is the plan's, and @now_ns is CLOCK_MONOTONIC.
 * This one gives the rungs as they stand, after the falls that are due.
 */
union ft_rungs ft_rungs_at(union ft_rungs rungs, uint64_t budget_ns, uint64_t now_ns);
uint64_t ft_rungs_hold_s(union ft_rungs rungs, uint64_t budget_ns);

/* The rung for a call that begins now. */
unsigned int ft_rise_rung(struct ft_rise *rise, uint64_t budget_ns, unsigned int size_class,
			  uint64_t now_ns);

enum ft_verdict ft_rise_miss(struct ft_rise *rise, uint64_t budget_ns, struct ft_miss miss,
			     uint64_t now_ns);

/* Counts work that has taken @work of the @allowed, in any one unit. A miss counts for nothing. */
void ft_rise_repay(struct ft_rise *rise, uint64_t work, uint64_t allowed);

#endif
