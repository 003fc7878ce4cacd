// SPDX-License-Identifier: MIT
/* When a budget rises, and when it falls. */
#include <sys/param.h>

#include "core/base/ticks.h"
#include "rise.h"

/* The first hold of a long budget. A short one's is in proportion, down to the second figure. */
#define FIRST_HOLD_S 90
#define SHORTEST_HOLD_S 2
#define LONGEST_HOLD_S (24 * 3600)

/* A fall gives up this many rungs in all, and each lets an observer have one more answer. */
#define RUNGS_IN_A_FALL 4

/* One lone miss is pardoned in each such time, and one that is spent on rung 0 halves the hold. */
#define CALM_S (6 * 3600)
#define SHORT_CALM_HOLDS 8

/* The misses that each account may owe. Cheap calls pay next to nothing off. */
#define NOISE_BURST 4
#define BRIEF_NOISE_BURST 32
#define WHOLE_BUDGET 1024U

static uint64_t first_hold_s(uint64_t budget_ns)
{
	return MAX(SHORTEST_HOLD_S,
		   FIRST_HOLD_S * MIN(budget_ns, FT_LONG_BUDGET_NS) / FT_LONG_BUDGET_NS);
}

uint64_t ft_rungs_hold_s(union ft_rungs rungs, uint64_t budget_ns)
{
	return MIN(first_hold_s(budget_ns) << MIN(rungs.doublings, 32), LONGEST_HOLD_S);
}

static bool is_raised(union ft_rungs rungs)
{
	return rungs.of_size[0] || rungs.of_size[1] || rungs.of_size[2];
}

static union ft_rungs fall(union ft_rungs rungs, uint64_t hold_s)
{
	for (unsigned int size = 0, left = RUNGS_IN_A_FALL; size < FT_SIZE_CLASSES; size++) {
		unsigned int given_up = MIN(left, rungs.of_size[size]);

		rungs.of_size[size] -= given_up;
		left -= given_up;
	}
	rungs.doublings += hold_s < LONGEST_HOLD_S;
	rungs.since_s += hold_s;
	return rungs;
}

union ft_rungs ft_rungs_at(union ft_rungs rungs, uint64_t budget_ns, uint64_t now_ns)
{
	uint64_t now_s = now_ns / FT_NS_PER_S;
	uint64_t calm_s =
		budget_ns < FT_LONG_BUDGET_NS ? SHORT_CALM_HOLDS * first_hold_s(budget_ns) : CALM_S;

	while (is_raised(rungs) && now_s >= rungs.since_s + ft_rungs_hold_s(rungs, budget_ns))
		rungs = fall(rungs, ft_rungs_hold_s(rungs, budget_ns));
	for (; !is_raised(rungs) && rungs.doublings && now_s >= rungs.since_s + calm_s;
	     rungs.doublings--)
		rungs.since_s += calm_s;
	return rungs;
}

unsigned int ft_rise_rung(struct ft_rise *rise, uint64_t budget_ns, unsigned int size_class,
			  uint64_t now_ns)
{
	union ft_rungs stored = { rise->rungs }, rungs;

	if (!is_raised(stored))
		return 0;
	rungs = ft_rungs_at(stored, budget_ns, now_ns);
	/* If this fails, the winner has taken the same falls. */
	if (rungs.word != stored.word)
		atomic_compare_exchange_strong(&rise->rungs, &stored.word, rungs.word);
	return rungs.of_size[size_class];
}

static bool owe(_Atomic uint32_t *account, uint32_t burst, uint32_t budgets)
{
	uint32_t price = budgets * WHOLE_BUDGET;

	for (uint32_t owed = *account; owed <= (burst - 1) * price;)
		if (atomic_compare_exchange_weak(account, &owed, owed + price))
			return true;
	return false;
}

static bool pardon(struct ft_rise *rise, uint64_t missed_ns, unsigned int rungs, uint64_t now_ns)
{
	uint64_t next_ns = rise->next_pardon_ns;

	if (missed_ns <= FT_BRIEF_BUDGET_NS && rungs == 1
		    ? owe(&rise->briefly_owed, BRIEF_NOISE_BURST, FT_BRIEF_NOISE_BUDGETS)
		    : missed_ns < FT_LONG_BUDGET_NS &&
			      owe(&rise->owed, NOISE_BURST, FT_NOISE_BUDGETS))
		return true;
	return now_ns >= next_ns && atomic_compare_exchange_strong(&rise->next_pardon_ns, &next_ns,
								   now_ns + CALM_S * FT_NS_PER_S);
}

enum ft_verdict ft_rise_miss(struct ft_rise *rise, uint64_t budget_ns, struct ft_miss miss,
			     uint64_t now_ns)
{
	union ft_rungs stored = { rise->rungs }, rungs;

	do {
		rungs = ft_rungs_at(stored, budget_ns, now_ns);
		if (rungs.of_size[miss.size_class] >= miss.rung)
			return FT_COVERED;
		if (pardon(rise, miss.missed_ns, miss.rung - rungs.of_size[miss.size_class],
			   now_ns))
			return FT_PARDONED;
		rungs.of_size[miss.size_class] = (uint8_t)miss.rung;
		rungs.since_s = (uint32_t)(now_ns / FT_NS_PER_S + 1);
	} while (!atomic_compare_exchange_strong(&rise->rungs, &stored.word, rungs.word));
	rise->raises++;
	return FT_RISEN;
}

static void repay(_Atomic uint32_t *account, uint64_t work, uint64_t allowed)
{
	uint32_t owed = *account;

	if (owed && work < allowed)
		atomic_compare_exchange_strong(account, &owed,
					       owed - MIN(owed, work * WHOLE_BUDGET / allowed));
}

void ft_rise_repay(struct ft_rise *rise, uint64_t work, uint64_t allowed)
{
	repay(&rise->owed, work, allowed);
	repay(&rise->briefly_owed, work, allowed);
}
