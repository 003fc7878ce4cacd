// SPDX-License-Identifier: MIT
/* Decides whether this thread can give an interval all that it asks for, and sets that up. */
#include <errno.h>
#include <inttypes.h>

#include "core/kernel/exclusive.h"
#include "core/modes/sweep.h"
#include "core/modes/transaction.h"
#include "thread.h"

/* Only the module can tell that the work blocked. */
static uint64_t needed_level(const struct fixed_time_interval *interval)
{
	uint64_t level = ft_setting(interval, FT_KEY_REQUIRE);

	return ft_setting(interval, FT_KEY_BLOCKING) && level < FIXED_TIME_LEVEL_ISOLATION
		       ? FIXED_TIME_LEVEL_ISOLATION
		       : level;
}

static int explain(const struct fixed_time_interval *interval, const char *need, int error)
{
	return error ? ft_fail(-error, "[%s] requires %s, but %s", interval->name, need,
			       fixed_time_error())
		     : 0;
}

static int meet_level(struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	uint64_t level = needed_level(interval);
	int error = ft_thread_connect(thread);

	if (error || level <= FIXED_TIME_LEVEL_PADDING || thread->link.page->counters)
		return error;
	return explain(interval, ft_keys[FT_KEY_REQUIRE].choices[level],
		       ft_fail(ENOTSUP, "%s", ft_link_problem(&thread->link)));
}

int ft_admit_check(const struct fixed_time_interval *interval)
{
	struct ft_thread *thread = &ft_self;
	int error = meet_level(thread, interval);

	if (!error && needed_level(interval) == FIXED_TIME_LEVEL_EXCLUSIVE)
		error = explain(interval, "exclusive", ft_exclusive_check(&thread->link));
	if (!error && ft_setting(interval, FT_KEY_PIN))
		error = explain(interval, "pinning", ft_pin_check());
	if (!error && ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_TRANSACTIONAL)
		error = explain(interval, "transactions", ft_transaction_check());
	if (!error && ft_setting(interval, FT_KEY_CLEANSE))
		error = ft_sweep_init();
	/* Now, in case the process gives up /proc before its first call. */
	if (!error && ft_setting(interval, FT_KEY_WAIT) == FIXED_TIME_WAIT_SLEEP)
		ft_sched_timer_slack_ns(&thread->link.page->sched);
	return error;
}

static int set_up_mode(struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	int error = 0;

	switch (ft_setting(interval, FT_KEY_MODE)) {
	case FIXED_TIME_MODE_WARM:
		if (!interval->region_count)
			error = ft_fail(EINVAL,
					"none is declared; call fixed_time_declare() first");
		return explain(interval, "its tables", error);
	case FIXED_TIME_MODE_TRANSACTIONAL:
		return explain(interval, "a transaction", ft_transaction_prepare(interval));
	case FIXED_TIME_MODE_CONSTANT_TRACE:
		if (thread->watch || thread->call.depth)
			return 0;
		/* The watchdog first, so that it does not inherit the quiet core. */
		error = ft_watchdog_join(&thread->watch);
		if (!error && !thread->link.page->pin.held)
			ft_pin_seek_quiet_core();
		return explain(interval, "a watchdog", error);
	default:
		return 0;
	}
}

static int refuse_nested(const struct ft_thread *thread, const struct fixed_time_interval *interval,
			 const char *need)
{
	return explain(interval, need,
		       ft_fail(ENOTSUP, "it is nested in [%s], which does not; set it there too",
			       thread->call.outermost->name));
}

/* Only the outermost interval's end cleanses, and judges blocking. */
static int check_nesting(const struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	if (ft_setting(interval, FT_KEY_CLEANSE) >
	    ft_setting(thread->call.outermost, FT_KEY_CLEANSE))
		return refuse_nested(thread, interval, "cleanse = eager");
	if (ft_setting(interval, FT_KEY_BLOCKING) >
	    ft_setting(thread->call.outermost, FT_KEY_BLOCKING))
		return refuse_nested(thread, interval, "blocking = refuse");
	return 0;
}

static int take_core(struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	bool exclusive = needed_level(interval) == FIXED_TIME_LEVEL_EXCLUSIVE;
	const char *need = exclusive ? "exclusive" : "pinning";
	const struct ft_link_page *page = thread->link.page;
	bool held = page->pin.held;
	int error;

	if (exclusive ? page->exclusive : held || !ft_setting(interval, FT_KEY_PIN))
		return 0;
	if (thread->call.depth)
		return refuse_nested(thread, interval, need);
	error = ft_exclusive_enter(&thread->link, exclusive);
	thread->call.pinned_for_call =
		!error && !held && ft_setting(interval, FT_KEY_PIN) == FT_PIN_CALL;
	return explain(interval, need, error);
}

int ft_admit_overtimes(const struct fixed_time_interval *interval)
{
	uint64_t limit = ft_setting(interval, FT_KEY_MAX_OVERTIMES);

	if (limit && interval->family->overtimes >= limit)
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

int ft_refuse_length(const struct fixed_time_interval *interval, uint64_t length)
{
	return ft_fail(EOVERFLOW, "[%s] would take over an hour for a length of %" PRIu64,
		       interval->name, length);
}

int ft_admit(struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	int error = meet_level(thread, interval);

	if (!error && thread->call.depth)
		error = check_nesting(thread, interval);
	if (error)
		return error;
	if (thread->link.page->counters && thread->link.page->counters->broken)
		return ft_fail(
			EIO,
			"[%s] is refused: the module can no longer protect this thread; see \"fixedtime events\"",
			interval->name);
	error = ft_admit_overtimes(interval);
	if (!error)
		error = set_up_mode(thread, interval);
	return error ? error : take_core(thread, interval);
}
