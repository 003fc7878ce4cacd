// SPDX-License-Identifier: MIT
/* Asks the machine what it offers, for "fixedtime doctor" and "fixedtime profile". */
#include "core/base/clock.h"
#include "core/modes/transaction.h"
#include "core/report/profile.h"
#include "registry.h"
#include "thread.h"

int ft_probe_level(void)
{
	int error = ft_registry_start();

	if (!error)
		error = ft_thread_connect(&ft_self);
	if (error)
		return error;
	ft_error_set("%s", ft_link_problem(&ft_self.link));
	return ft_thread_level(&ft_self);
}

int ft_probe_rtm(void)
{
	return ft_transaction_check();
}

const char *ft_probe_clock(void)
{
	return !ft_registry_start() && ft_clock.tsc ? "tsc" : "monotonic";
}

size_t ft_probe_stalls(uint64_t duration_ns, uint64_t *stalls_ns, size_t capacity)
{
	const struct ft_link *link = &ft_self.link;
	uint64_t last, end, threshold;
	struct ft_events before, latest;
	size_t count = 0;

	if (ft_probe_level() < 0)
		return 0;
	threshold = ft_ticks(FT_MIN_STALL_NS, ft_clock.rate);
	before = latest = ft_usage_read(link->page, false).events;
	last = ft_clock_read();
	end = last + ft_ticks(duration_ns, ft_clock.rate);
	while (last < end && count < capacity) {
		uint64_t now = ft_clock_read();
		/* From before the earlier reading to after the later, so that no cause is missed. */
		struct ft_events after = ft_usage_read(link->page, false).events;
		bool explained = after.interrupts > before.interrupts &&
				 after.preemptions == before.preemptions;

		if (now - last > threshold && (explained || !link->page->counters))
			stalls_ns[count++] = ft_ns(now - last, ft_clock.rate);
		last = now;
		before = latest;
		latest = after;
	}
	return count;
}
