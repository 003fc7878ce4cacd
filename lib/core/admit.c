// SPDX-License-Identifier: MIT
/* The reasons for which any call may be refused. */
#include <errno.h>
#include <inttypes.h>

#include "admit.h"
#include "core/kernel/tree.h"
#include "registry.h"

int ft_admit(struct ft_thread *thread, const struct fixed_time_interval *interval, uint64_t length,
	     const struct ft_plan **out)
{
	const struct ft_plan *plan = interval->plan;
	uint64_t limit;
	int error;

	if (!thread->nest.depth && interval->section && plan->value[FT_KEY_RELOAD] &&
	    !plan->profiles)
		ft_registry_refresh();
	*out = plan = interval->plan;
	error = ft_thread_connect(thread);
	if (error)
		return error;
	if (ft_plan_budget(plan, length) > FT_MAX_TIME_NS)
		return ft_fail(EOVERFLOW, "[%s] would take over an hour for a length of %" PRIu64,
			       interval->name, length);
	if (thread->link.page->counters && thread->link.page->counters->broken)
		return ft_fail(
			EIO,
			"[%s] is refused: the module can no longer protect this thread; see \"fixedtime events\"",
			interval->name);
	limit = plan->value[FT_KEY_MAX_OVERTIMES];
	if (limit && interval->shared->overtimes >= limit)
		return ft_fail(
			ETIME,
			"[%s] is refused after %" PRIu64
			" overtimes; raise its budget and max_overtimes, and consider new keys",
			interval->name, limit);
	return 0;
}

int ft_refuse_reentry(const struct fixed_time_interval *interval)
{
	return ft_fail(
		EDEADLK,
		"[%s] was entered from inside libfixedtime, by a signal handler or a hook on a function that it calls; block the signal or move the hook",
		interval->name);
}
