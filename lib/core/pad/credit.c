// SPDX-License-Identifier: MIT
/*
 * Leaves the wait for a CPU out of a call's time.
 *
 * A thread that computes and then spins looks the same to the scheduler whatever
 * its secret, so the time that it is kept waiting is public. One that blocks does
 * not: the CPU clock leaves the blocked time out too, and a blocked thread meets
 * fewer preemptions and interrupts. So a call that has blocked earns nothing.
 *
 * That alone would set it apart from calls that do earn. So once blocking recurs, none
 * of the interval's calls earns until a hold has passed with no block. A single stop
 * is no recurrence, and a tracer's effect ends soon after it has gone.
 */
#include <sys/param.h>
#include <sys/resource.h>

#include "core/base/clock.h"
#include "credit.h"

/* A cold system call takes this many times as long as its fastest. */
#define COLD_FACTOR 3

/* The shared @blocks holds the end of the hold, and in these low bits the count of spells. */
#define SPELLS 0x1fULL
#define MOST_SPELLS 16
#define CALM_NS (6 * 3600 * FT_NS_PER_S)

static const volatile struct fixedtime_counters *counters_of(const struct ft_link_page *page)
{
	return page ? page->counters : NULL;
}

static struct ft_usage read_counts(const struct ft_link_page *page, bool clocked)
{
	const volatile struct fixedtime_counters *counters = counters_of(page);
	struct ft_usage usage = { 0 };
	uint64_t sequence;

	if (!counters && clocked) {
		struct rusage kernels = { .ru_nvcsw = -1 };

		ft_syscall(SYS_getrusage, RUSAGE_THREAD, &kernels);
		usage.events.preemptions = (uint64_t)kernels.ru_nivcsw;
		usage.blocks = (uint64_t)kernels.ru_nvcsw;
	}
	if (!counters)
		return usage;
	do {
		sequence = counters->sequence;
		usage.events.interrupts = counters->interrupts + counters->nmis;
		usage.events.preemptions = counters->preemptions;
		usage.events.preempted_ns = counters->preempted_ns;
		usage.blocks = counters->blocks;
	} while (sequence != counters->sequence);
	return usage;
}

struct ft_usage ft_usage_read(const struct ft_link_page *page, bool clocked)
{
	struct ft_usage usage = read_counts(page, clocked);

	if (clocked && usage.blocks != UINT64_MAX)
		usage.cpu_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return usage;
}

static void read_once(void)
{
	ft_usage_read(NULL, true);
}

/* Measured at first need, since a process with only short budgets makes no such call. */
uint64_t ft_usage_cost(void)
{
	static _Atomic uint64_t ticks;
	uint64_t earlier_ns;

	if (ticks)
		return ticks;
	/* A sandbox's imitation of the CPU clock moves in coarse steps. */
	for (int i = 0; i < 2; i++) {
		earlier_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		if (ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) == earlier_ns)
			return 0;
	}
	ticks = COLD_FACTOR * ft_clock_cost(read_once);
	return ticks;
}

enum ft_stall_rule ft_credit_rule(const struct ft_plan *plan, bool clocked, bool has_module)
{
	uint64_t blocks = plan->rise->blocks;

	if (plan->absorbs)
		return FT_ABSORBS_BY_POLICY;
	if (!clocked && !has_module)
		return FT_ABSORBS_SHORT;
	return blocks && ft_clock_monotonic() < blocks ? FT_ABSORBS_BLOCKED : FT_CREDITS;
}

void ft_credit_start(struct ft_credit *credit)
{
	if (!credit->clocked)
		return;
	credit->base = ft_usage_read(credit->page, ft_usage_cost());
	credit->clocked = credit->base.cpu_ns;
	if (!credit->clocked && credit->rule == FT_CREDITS && !counters_of(credit->page))
		credit->rule = FT_ABSORBS_BLIND;
}

void ft_credit_start_counting(struct ft_credit *credit)
{
	struct ft_usage now;

	if (!counters_of(credit->page))
		return;
	now = read_counts(credit->page, false);
	credit->base.events = now.events;
	credit->base.blocks = now.blocks;
}

/* A child that was forked in the call has a new CPU clock, and no counters. */
static bool can_compare(const struct ft_credit *credit)
{
	return credit->page && credit->page->connected &&
	       (credit->clocked || credit->page->counters);
}

/* Returns whether the thread has been preempted. */
static bool look_for_blocks(struct ft_credit *credit)
{
	struct ft_usage now = read_counts(credit->page, true);

	credit->blocked |= now.blocks != credit->base.blocks;
	return now.events.preemptions != credit->base.events.preemptions;
}

/* Calls that overlap, as all do that one stop has caught, belong to one spell. */
static bool note_block(struct ft_rise *rise, uint64_t start_ns)
{
	uint64_t last = rise->blocks, spells = last & SPELLS, now_ns = ft_clock_monotonic();

	if (!last || start_ns > last + CALM_NS)
		spells = 0;
	else if (start_ns > last)
		spells = MIN(spells + 1, MOST_SPELLS);
	rise->blocks = ((now_ns + (spells ? FT_NS_PER_S << spells : 0)) & ~SPELLS) | spells;
	return spells;
}

bool ft_credit_end_work(struct ft_credit *credit, const struct ft_plan *plan, uint64_t start_ns)
{
	if (can_compare(credit))
		look_for_blocks(credit);
	return credit->blocked &&
	       (credit->rule == FT_CREDITS || credit->rule == FT_ABSORBS_BLOCKED) &&
	       note_block(plan->rise, start_ns);
}

void ft_credit_measure(struct ft_credit *credit, uint64_t elapsed_ns)
{
	uint64_t ran_ns;

	if (!can_compare(credit) || !credit->clocked)
		return;
	/* These readings enclose the wall clock's, so an undisturbed call gets exactly 0. */
	ran_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) - credit->base.cpu_ns;
	credit->away_ns = elapsed_ns > ran_ns ? elapsed_ns - ran_ns : 0;
}

/* What the module has counted since the call began. */
static struct ft_events counted(const struct ft_credit *credit)
{
	struct ft_events events = { 0 };

	if (!counters_of(credit->page))
		return events;
	events = read_counts(credit->page, false).events;
	events.interrupts -= credit->base.events.interrupts;
	events.preemptions -= credit->base.events.preemptions;
	events.preempted_ns -= credit->base.events.preempted_ns;
	return events;
}

void ft_credit_claim(struct ft_credit *credit, uint64_t elapsed_ns, uint64_t budget_ns)
{
	uint64_t counted_ns;

	/* It reads the clock as a credited call does, which also settles the scheduler's account. */
	if (credit->rule == FT_ABSORBS_BLOCKED)
		ft_credit_measure(credit, elapsed_ns);
	if (credit->rule != FT_CREDITS || !can_compare(credit))
		return;
	counted_ns = counted(credit).preempted_ns;
	ft_credit_measure(credit, elapsed_ns);
	/* The budget's headroom takes what is less, so a quiet machine's calls all end alike. */
	credit->due |= credit->away_ns > counted_ns + (budget_ns >> FT_HEADROOM_SHIFT);
	/*
	 * A stop in the wait is a block too, or its cost would tell whether the work had ended.
	 * With no preemption the time is the hypervisor's, unless it may be the work's own softirqs.
	 */
	credit->granted = credit->due && (look_for_blocks(credit) || !ft_clock.omits_softirqs);
}

struct ft_events ft_credit_earned(const struct ft_credit *credit)
{
	struct ft_events events = { 0 };

	if (credit->rule != FT_CREDITS || !can_compare(credit) || credit->blocked)
		return events;
	events = counted(credit);
	if (credit->granted)
		events.preempted_ns = MAX(events.preempted_ns, credit->away_ns);
	return events;
}
