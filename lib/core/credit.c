// SPDX-License-Identifier: MIT
/*
 * Leaves the wait for a CPU out of a call's time.
 *
 * A thread that computes and then spins looks the same to the scheduler whatever
 * its secret, so the time that it is kept waiting is public. One that blocks does
 * not: the CPU clock leaves the blocked time out too, and a blocked thread meets
 * fewer preemptions and interrupts. So nothing is granted until the work is known
 * not to have blocked, and an interval that has blocked once never earns again.
 */
#include <errno.h>

#include "core/base/clock.h"
#include "credit.h"

/* Counting the thread's blocks takes this long from cold caches, so each grant includes it. */
#define COUNTING_NS 60000

/* An absence that earns nothing is looked into only if it is this long, and there is time. */
#define NOTICED_NS 10000

/* A reading of the CPU clock that is this recent serves as the start's. */
#define STILL_FRESH_NS 500

/*
 * The last count serves again unless the thread has been away between two calls.
 * If it was away inside one, and that was a block, the interval has blocked. So
 * whether a begin is slow does not follow the secret of the call before.
 */
void ft_credit_prepare(struct ft_credit *credit, struct ft_link *link,
		       const struct fixed_time_interval *interval, uint64_t budget_ns)
{
	struct ft_sched *sched = &link->page->sched;
	int error = 0;

	*credit = (struct ft_credit){ .interval = interval,
				      .rule = ft_stall_rule(interval, budget_ns,
							    link->page->counters),
				      .clocked = ft_is_clocked(interval, budget_ns) };
	if (credit->clocked && credit->rule != FT_CREDITS)
		sched->counted_for = NULL;
	if (credit->rule != FT_CREDITS || link->page->counters)
		return;
	credit->base_cpu_ns = ft_sched_cpu_ns(sched);
	if (!sched->kept_cpu || sched->counted_for != interval)
		error = ft_sched_count_blocks(sched);
	sched->counted_for = error ? NULL : interval;
	credit->base_blocks = sched->blocks;
	/* A shortage passes, and does not follow this call's secret. */
	if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
		credit->rule = FT_ABSORBS_FOR_NOW;
	else if (error)
		credit->rule = FT_ABSORBS_BLIND;
}

void ft_credit_start(struct ft_credit *credit, struct ft_link *link)
{
	uint64_t earlier_ns = credit->base_cpu_ns;

	if (!credit->clocked)
		return;
	if (link->page->counters)
		credit->base_blocks = link->page->counters->blocks;
	if (earlier_ns && ft_clock_monotonic() - link->page->sched.read_ns < STILL_FRESH_NS)
		return;
	credit->base_cpu_ns = ft_sched_cpu_ns(&link->page->sched);
	if (credit->base_cpu_ns > earlier_ns)
		return;
	/* The clock is denied, or moves in coarse steps as a sandbox's imitation does. */
	credit->clocked = false;
	if (credit->rule == FT_CREDITS && !link->page->counters)
		credit->rule = FT_ABSORBS_BLIND;
}

void ft_credit_measure(struct ft_credit *credit, struct ft_link *link, uint64_t elapsed_ns)
{
	uint64_t ran_ns;

	/* A child that was forked in the interval has a new CPU clock. */
	if (!ft_link_connected(link))
		credit->clocked = false;
	if (!credit->clocked)
		return;
	/* A signal handler's call has come between. */
	if (link->page->sched.counted_for != credit->interval)
		link->page->sched.counted_for = NULL;
	/* These readings enclose the wall clock's, so an undisturbed call gets exactly 0. */
	ran_ns = ft_sched_cpu_ns(&link->page->sched) - credit->base_cpu_ns;
	credit->away_ns = elapsed_ns > ran_ns ? elapsed_ns - ran_ns : 0;
}

/* A stop in the wait counts too, or its cost would tell whether the work had ended. */
static void check_work(struct ft_credit *credit, struct ft_link_page *page)
{
	if (!page->counters && ft_sched_count_blocks(&page->sched))
		credit->rule = FT_ABSORBS_FOR_NOW;
	else if ((page->counters ? page->counters->blocks : page->sched.blocks) !=
		 credit->base_blocks)
		credit->rule = FT_ABSORBS_BLOCKED;
	credit->work_checked = true;
}

void ft_credit_grant(struct ft_credit *credit, struct ft_link *link, uint64_t budget_ns,
		     uint64_t spare_ns, struct ft_events *events)
{
	/* The budget's headroom takes what is less, so a quiet machine's calls all end alike. */
	credit->due |= credit->away_ns > events->preempted_ns + (budget_ns >> FT_HEADROOM_SHIFT);
	if (!credit->work_checked && credit->clocked &&
	    (credit->due || (credit->away_ns > NOTICED_NS && spare_ns > 2ULL * COUNTING_NS)))
		check_work(credit, link->page);
	if (credit->rule != FT_CREDITS)
		*events = (struct ft_events){ 0 };
	else if (credit->due && credit->work_checked)
		events->preempted_ns = credit->away_ns + COUNTING_NS;
}
