// SPDX-License-Identifier: MIT
/* Opens and closes an interval: the path of every protected call. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "clock.h"
#include "profile.h"
#include "thread.h"

static uint64_t setting(const struct fixed_time_interval *interval, enum ft_key key)
{
	return atomic_load_explicit(&interval->value[key], memory_order_relaxed);
}

static bool profiled(const struct fixed_time_interval *interval)
{
	return ft_profile && interval->section;
}

static void warm(const struct fixed_time_interval *interval)
{
	for (size_t i = 0, count = interval->region_count; i < count; i++)
		ft_x86_load(interval->regions[i].address, interval->regions[i].size);
}

static int admit(const struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	uint64_t limit = setting(interval, FT_KEY_MAX_OVERTIMES);
	int error = ft_thread_meet(interval->name, setting(interval, FT_KEY_REQUIRE));

	if (error)
		return error;
	if (thread->link.page->counters && thread->link.page->counters->broken)
		return ft_fail(
			EIO,
			"[%s] is refused: the module can no longer protect this thread; see \"fixedtime events\"",
			interval->name);
	if (limit && *interval->family_overtimes >= limit)
		return ft_fail(
			ETIME,
			"[%s] is refused after %" PRIu64
			" overtimes; raise its budget and max_overtimes, and consider new keys",
			interval->name, limit);
	return 0;
}

static void count_call(const struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	_Atomic uint64_t *lowest = &ft_counters_of(interval)->level;
	uint64_t level = ft_thread_level(thread), known = *lowest;

	while ((!known || level < known) && !atomic_compare_exchange_weak(lowest, &known, level))
		;
	ft_status->calls[thread->shard][interval->index]++;
}

/* Everything whose time may vary comes here, before the clock is read. */
static int prepare(struct ft_thread *thread, struct fixed_time_interval *interval, uint64_t length)
{
	struct ft_deadline *deadline = &thread->pad.deadline;
	struct ft_link_page *page;
	unsigned __int128 budget_ns;
	int error;

	deadline->start_ns = ft_clock_monotonic();
	if (interval->section && setting(interval, FT_KEY_RELOAD) && !ft_profile)
		ft_registry_refresh(deadline->start_ns);
	if (thread->overtimes != thread->reviewed_overtimes) {
		thread->reviewed_overtimes = thread->overtimes;
		ft_interval_review(thread->outermost);
	}
	error = admit(thread, interval);
	if (error)
		return error;

	budget_ns = (unsigned __int128)length * setting(interval, FT_KEY_PER_UNIT) +
		    setting(interval, FT_KEY_BUDGET);
	if (budget_ns > FT_MAX_TIME_NS)
		return ft_fail(EOVERFLOW, "[%s] would take over an hour for a length of %" PRIu64,
			       interval->name, length);
	deadline->budget_ns = (uint64_t)budget_ns;
	deadline->penalty_ns = setting(interval, FT_KEY_PENALTY);
	deadline->refill_ns = setting(interval, FT_KEY_REFILL);
	thread->pad.sleeps = setting(interval, FT_KEY_WAIT) == FIXED_TIME_WAIT_SLEEP;

	page = thread->link.page;
	if (page->control && page->named != interval) {
		page->named = interval;
		memcpy((void *)page->control->name, interval->name, FIXEDTIME_NAME_SIZE - 1);
	}
	return ft_link_random(&thread->link, thread->pad.noise, FT_STAGES);
}

static void start(struct ft_thread *thread, struct fixed_time_interval *interval, uint64_t length)
{
	thread->outermost = interval;
	if (thread->link.page->counters)
		thread->base_blocks = thread->link.page->counters->blocks;
	warm(interval);
	if (profiled(interval))
		ft_profile_begin(thread, length);
	else
		ft_pad_start(&thread->pad, &thread->link);
}

int fixed_time_begin_length(struct fixed_time_interval *interval, uint64_t length)
{
	struct ft_thread *thread = &ft_self;
	int saved_errno = errno, error;

	if (!interval)
		return ft_fail(EINVAL, "fixed_time_begin: the interval is NULL");
	if (thread->busy)
		return ft_fail(
			EDEADLK,
			"[%s] was entered from inside libfixedtime, by a signal handler or a hook on a function that it calls; block the signal or move the hook",
			interval->name);

	thread->busy++;
	error = thread->depth ? admit(thread, interval) : prepare(thread, interval, length);
	if (error) {
		ft_counters_of(interval)->refusals++;
	} else {
		count_call(thread, interval);
		if (thread->depth < FT_CHECKED_DEPTH)
			thread->open[thread->depth] = interval->index;
		if (!thread->depth++)
			start(thread, interval, length);
	}
	thread->busy--;
	errno = saved_errno;
	return error;
}

int fixed_time_begin(struct fixed_time_interval *interval)
{
	return fixed_time_begin_length(interval, 0);
}

static void count_overtime(void)
{
	struct ft_thread *thread = &ft_self;

	thread->overtimes++;
	ft_counters_of(thread->outermost)->overtimes++;
	++*thread->outermost->family_overtimes;
	if (thread->link.page->control)
		thread->link.page->control->overtimes++;
}

static void finish(struct ft_thread *thread)
{
	struct fixed_time_interval *interval = thread->outermost;
	struct ft_link_page *page = thread->link.page;

	if (page->control) {
		page->control->phase = FIXEDTIME_PHASE_PAD;
		if (page->counters->blocks != thread->base_blocks)
			ft_counters_of(interval)->violations++;
	}
	/* Else the caller's next load could tell which lines the work had touched. */
	warm(interval);
	if (profiled(interval)) {
		int saved_errno = errno;

		ft_profile_end(thread);
		errno = saved_errno;
	} else {
		ft_pad_wait(&thread->pad, &thread->link, count_overtime);
		ft_pad_leave(&thread->pad);
	}
	if (page->control)
		page->control->phase = FIXEDTIME_PHASE_OUTSIDE;
	thread->depth = 0;
}

int fixed_time_end(struct fixed_time_interval *interval)
{
	struct ft_thread *thread = &ft_self;

	if (!interval || !thread->depth ||
	    (thread->depth <= FT_CHECKED_DEPTH &&
	     thread->open[thread->depth - 1] != interval->index))
		return ft_fail(EINVAL,
			       "fixed_time_end: [%s] is not this thread's innermost open interval",
			       interval ? interval->name : "NULL");
	thread->pad.caller = (uintptr_t)__builtin_return_address(0);
	if (thread->depth > 1)
		thread->depth--;
	else
		finish(thread);
	return 0;
}

void ft_interval_abandon(void)
{
	if (ft_self.depth)
		finish(&ft_self);
}

static void end_if_unwound(struct fixed_time_interval **interval)
{
	if (*interval)
		fixed_time_end(*interval);
}

int fixed_time_call(struct fixed_time_interval *interval, void (*work)(void *), void *arg)
{
	/* A C++ exception or pthread_exit() unwinds through this frame. */
	struct fixed_time_interval *open __attribute__((cleanup(end_if_unwound))) = NULL;
	int error = work ? fixed_time_begin(interval)
			 : ft_fail(EINVAL, "fixed_time_call: the work is NULL");

	if (error)
		return error;
	open = interval;
	work(arg);
	error = fixed_time_end(open);
	open = NULL;
	return error;
}
