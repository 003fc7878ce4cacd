// SPDX-License-Identifier: MIT
/* Opens and closes an interval: the path of every protected call. */
#include <errno.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/kernel/exclusive.h"
#include "core/report/profile.h"
#include "core/modes/sweep.h"
#include "core/modes/regions.h"
#include "registry.h"
#include "thread.h"

/* An interval that is open for this many budgets and a second may have lost its end. */
#define FORGOTTEN_BUDGETS 4

static void abandon(void);

static void count_call(const struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	_Atomic uint64_t *lowest = &ft_counters_of(interval)->level;
	uint64_t level = ft_thread_level(thread), known = *lowest;

	while ((!known || level < known) && !atomic_compare_exchange_weak(lowest, &known, level))
		;
	ft_status->calls[thread->shard][interval->index]++;
}

static void give_back_core(struct ft_thread *thread)
{
	if (thread->call.pinned_for_call)
		ft_exclusive_leave(&thread->link);
	thread->call.pinned_for_call = false;
}

static void count_overtime(bool overran)
{
	struct ft_thread *thread = &ft_self;
	volatile struct fixedtime_control *control = thread->link.page->control;

	thread->unreviewed = thread->call.outermost;
	ft_interval_count_late(thread->call.outermost, thread->call.pad.deadline.rung, overran);
	if (!control)
		return;
	control->overruns += overran;
	control->overtimes++;
}

static void note_new_rule(void)
{
	struct ft_thread *thread = &ft_self;

	thread->unreviewed = thread->call.outermost;
	ft_interval_note_rule(thread->call.outermost, thread->call.pad.credit.rule);
	if (thread->link.page->control)
		thread->link.page->control->flags = FIXEDTIME_CONTROL_NO_EXTENSION;
}

/* Everything whose time may vary comes here, before the clock is read. */
static int prepare(struct ft_thread *thread, struct fixed_time_interval *interval, uint64_t length,
		   uint64_t extra_ns, const char *kind)
{
	struct ft_deadline *deadline = &thread->call.pad.deadline;
	struct ft_link_page *page;
	unsigned __int128 scaled_ns, budget_ns;
	int error;

	if (kind ||
	    ft_setting(interval, FT_KEY_BUDGET) + length * ft_setting(interval, FT_KEY_PER_UNIT) >
		    FT_SHORT_BUDGET_NS)
		thread->call.pad.entry = ft_clock_read();
	if (interval->section && ft_setting(interval, FT_KEY_RELOAD) && !ft_profile)
		ft_registry_refresh();
	if (thread->unreviewed)
		ft_interval_review(thread->unreviewed);
	thread->unreviewed = NULL;

	/* Each setting is read once, since another thread may be reloading them. */
	scaled_ns = (unsigned __int128)length * ft_setting(interval, FT_KEY_PER_UNIT);
	budget_ns = scaled_ns + ft_steps_prepare(&thread->call.steps, interval, kind);
	if (budget_ns > FT_MAX_TIME_NS)
		return ft_refuse_length(interval, length);
	deadline->budget_ns = (uint64_t)budget_ns + extra_ns;
	deadline->penalty_ns = ft_setting(interval, FT_KEY_PENALTY);
	deadline->refill_ns = ft_setting(interval, FT_KEY_REFILL);
	thread->call.pad.sleeps = ft_setting(interval, FT_KEY_WAIT) == FIXED_TIME_WAIT_SLEEP;
	thread->call.pad.tlb_sweep_ns = 0;
	thread->call.pad.on_overtime = count_overtime;
	thread->call.pad.on_new_rule = note_new_rule;
	thread->call.warm_budget_ns =
		(uint64_t)scaled_ns + ft_setting(interval, FT_KEY_WARM_BUDGET);

	error = ft_admit(thread, interval);
	if (error)
		return error;
	page = thread->link.page;
	if (page->control && page->named != interval) {
		page->named = interval;
		memcpy((void *)page->control->name, interval->name, FIXEDTIME_NAME_SIZE - 1);
	}
	if (!page->noise_unspent)
		error = ft_link_random(&thread->link, thread->call.pad.noise, FT_NOISE_BYTES);
	page->noise_unspent = false;
	if (error) {
		give_back_core(thread);
	} else if (!ft_profiles(interval)) {
		if (ft_is_clocked(interval, (uint64_t)budget_ns))
			ft_pad_prepare_sweep(&thread->call.pad, &thread->link);
		ft_credit_prepare(&thread->call.pad.credit, &thread->link, interval,
				  (uint64_t)budget_ns);
	}
	return error;
}

/* Warm mode has two times, so its calls take turns at meeting warm and cold tables. */
static void start_trial(struct ft_thread *thread, uint64_t length)
{
	const struct fixed_time_interval *interval = thread->call.outermost;
	bool evicted = ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_WARM &&
		       ft_status_calls(interval->index) % 2;

	thread->call.trial = (struct ft_trial){ .interval = interval,
						.length = length,
						.evicted = evicted,
						.kind = thread->call.steps.profiled_kind };
	ft_profile_prepare(&thread->call.trial, &thread->link);
	if (evicted)
		ft_regions_evict(interval);
	else
		ft_regions_load(interval);
	ft_profile_start(&thread->call.trial);
}

static void start(struct ft_thread *thread, struct fixed_time_interval *interval, uint64_t length)
{
	uint64_t mode = ft_setting(interval, FT_KEY_MODE);

	thread->call.outermost = interval;
	thread->call.work_ended = false;
	thread->abandon = abandon;
	if (thread->link.page->counters)
		thread->call.base_blocks = thread->link.page->counters->blocks;
	if (mode == FIXED_TIME_MODE_CONSTANT_TRACE)
		ft_watch_start(thread->watch, interval->name,
			       thread->call.pad.deadline.budget_ns +
				       ft_setting(interval, FT_KEY_WATCHDOG));
	/* Warm mode saves just this, and warms only after a miss. */
	if (mode != FIXED_TIME_MODE_WARM)
		ft_regions_load(interval);
	if (ft_profiles(interval)) {
		start_trial(thread, length);
		return;
	}
	ft_interval_note_rule(interval, thread->call.pad.credit.rule);
	if (thread->call.pad.credit.rule >= FT_ABSORBS_BLOCKED)
		thread->unreviewed = interval;
	ft_pad_start(&thread->call.pad, &thread->link);
}

/*
 * An end that is missed, by an early return or a longjmp(), would make every
 * later call on the thread a nested one, with no pad. A stop or a long stall
 * looks the same, but only once: its interval then ends.
 */
static int check_not_forgotten(struct ft_thread *thread, const struct fixed_time_interval *interval)
{
	const struct ft_deadline *outer = &thread->call.pad.deadline;
	uint64_t now_ns = ft_clock_monotonic();

	if (ft_profiles(thread->call.outermost) ||
	    now_ns - outer->start_ns < FORGOTTEN_BUDGETS * outer->budget_ns + FT_NS_PER_S)
		return 0;
	ft_error_set(
		"[%s] has no pad of its own inside [%s], which has been open for %llu s; end that on every path, and do not longjmp out of it",
		interval->name, thread->call.outermost->name,
		(now_ns - outer->start_ns) / FT_NS_PER_S);
	if (thread->call.suspected_ns > outer->start_ns)
		return now_ns - thread->call.suspected_ns < FT_NS_PER_S ? 0 : -ETIME;
	thread->call.suspected_ns = now_ns;
	ft_warn("%s", fixed_time_error());
	return 0;
}

static int nest(struct ft_thread *thread, const struct fixed_time_interval *interval,
		uint64_t length)
{
	int error = check_not_forgotten(thread, interval);

	if (!error)
		error = ft_admit(thread, interval);
	return error ? error : ft_steps_enter(thread, interval, length);
}

static int open_call(struct fixed_time_interval *interval, uint64_t length, uint64_t extra_ns,
		     const char *kind)
{
	struct ft_thread *thread = &ft_self;
	int saved_errno = errno, error;

	if (!interval)
		return ft_fail(EINVAL, "fixed_time_begin: the interval is NULL");
	if (thread->busy)
		return ft_refuse_reentry(interval);

	thread->busy++;
	error = thread->call.depth ? nest(thread, interval, length)
				   : prepare(thread, interval, length, extra_ns, kind);
	if (error) {
		ft_counters_of(interval)->refusals++;
	} else {
		count_call(thread, interval);
		if (thread->call.depth < FT_CHECKED_DEPTH)
			thread->call.open[thread->call.depth] = interval->index;
		atomic_signal_fence(memory_order_seq_cst); /* for ft_interval_cut() */
		if (!thread->call.depth++)
			start(thread, interval, length);
	}
	thread->busy--;
	errno = saved_errno;
	return error;
}

int ft_interval_open(struct fixed_time_interval *interval, uint64_t length, uint64_t extra_ns)
{
	return open_call(interval, length, extra_ns, NULL);
}

int ft_interval_begin_keyed(struct fixed_time_interval *interval, const char *kind)
{
	return open_call(interval, 0, 0, kind);
}

int ft_interval_begin(struct fixed_time_interval *interval, uint64_t length, uint64_t extra_ns)
{
	if (interval && ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_TRANSACTIONAL)
		return ft_fail(
			EINVAL,
			"[%s] is transactional, and must be able to run its work again; use fixed_time_call()",
			interval->name);
	return ft_interval_open(interval, length, extra_ns);
}

int fixed_time_begin_length(struct fixed_time_interval *interval, uint64_t length)
{
	return ft_interval_begin(interval, length, 0);
}

int fixed_time_begin(struct fixed_time_interval *interval)
{
	return fixed_time_begin_length(interval, 0);
}

void ft_interval_blocked(void)
{
	struct ft_open_call *call = &ft_self.call;

	if (!call->depth)
		return;
	if (ft_profiles(call->outermost)) {
		call->trial.blocked = true;
	} else if (call->pad.credit.rule == FT_CREDITS) {
		call->pad.credit.rule = FT_ABSORBS_BLOCKED;
		note_new_rule();
	}
}

static int judge_blocking(struct ft_thread *thread)
{
	const struct fixed_time_interval *interval = thread->call.outermost;

	if (thread->link.page->counters->blocks == thread->call.base_blocks)
		return 0;
	ft_interval_blocked();
	ft_counters_of(interval)->violations++;
	if (!ft_setting(interval, FT_KEY_BLOCKING))
		return 0;
	return ft_fail(
		EDEADLK,
		"[%s] blocked, which its policy refuses; move the I/O out of it, or set blocking = allow",
		interval->name);
}

/* The shared pages outlive the descriptor, so nothing else shows that the program has closed it. */
static int report_weak_cleanse(const struct fixed_time_interval *interval)
{
	uint64_t level =
		atomic_exchange(&ft_counters_of(interval)->level, FIXED_TIME_LEVEL_PADDING);

	ft_error_set(
		"[%s] has only swept the data caches, as it cannot reach the module; keep its descriptor open, and let ioctl through any seccomp filter",
		interval->name);
	if (ft_setting(interval, FT_KEY_REQUIRE) > FIXED_TIME_LEVEL_PADDING)
		return -EIO;
	if (level > FIXED_TIME_LEVEL_PADDING)
		ft_warn("%s", fixed_time_error());
	return 0;
}

static void pad_out(struct ft_thread *thread)
{
	const struct fixed_time_interval *interval = thread->call.outermost;

	if (ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_WARM) {
		if (ft_profiles(interval)
			    ? !thread->call.trial.evicted
			    : ft_pad_try_early(&thread->call.pad, thread->call.warm_budget_ns)) {
			thread->link.page->noise_unspent = true;
			goto out;
		}
		ft_counters_of(interval)->slow_exits++;
		ft_regions_load(interval);
	}
	if (!ft_profiles(interval)) {
		ft_pad_wait(&thread->call.pad, &thread->link);
		ft_pad_arm(&thread->call.pad);
	}
out:
	if (ft_profiles(interval))
		ft_profile_end(&thread->call.trial, &thread->link);
}

/* Whatever follows counts as the pad. Repeating it does nothing. */
static void end_work(struct ft_thread *thread)
{
	volatile struct fixedtime_control *control = thread->link.page->control;
	int error = 0;

	if (thread->call.work_ended)
		return;
	if (thread->watch)
		ft_watch_stop(thread->watch);
	if (control) {
		control->phase = FIXEDTIME_PHASE_PAD;
		error = judge_blocking(thread);
	}
	if (ft_setting(thread->call.outermost, FT_KEY_CLEANSE) && !ft_sweep(&thread->link) &&
	    !error)
		error = report_weak_cleanse(thread->call.outermost);
	/* Else the caller's next load could tell which lines the work had touched. */
	if (ft_setting(thread->call.outermost, FT_KEY_MODE) != FIXED_TIME_MODE_WARM)
		ft_regions_load(thread->call.outermost);
	if (!ft_profiles(thread->call.outermost))
		ft_pad_end_work(&thread->call.pad);
	thread->call.work_ended = true;
	thread->call.work_error = error;
}

bool ft_interval_end_work(const struct fixed_time_interval *interval)
{
	struct ft_thread *thread = &ft_self;

	if (thread->call.depth != 1 || thread->call.outermost != interval)
		return false;
	end_work(thread);
	return true;
}

static int finish(struct ft_thread *thread)
{
	volatile struct fixedtime_control *control = thread->link.page->control;

	end_work(thread);
	pad_out(thread);
	/* The system calls that give the core back would outlast the stages. */
	if (thread->call.pinned_for_call)
		ft_stages_run();
	if (control)
		control->phase = FIXEDTIME_PHASE_OUTSIDE;
	give_back_core(thread);
	thread->call.depth = 0;
	return thread->call.work_error;
}

int ft_interval_settle(struct fixed_time_interval *interval, const void *caller)
{
	struct ft_thread *thread = &ft_self;

	if (!interval || !thread->call.depth ||
	    (thread->call.depth <= FT_CHECKED_DEPTH &&
	     thread->call.open[thread->call.depth - 1] != interval->index))
		return ft_fail(EINVAL,
			       "fixed_time_end: [%s] is not this thread's innermost open interval",
			       interval ? interval->name : "NULL");
	if (caller)
		thread->call.pad.caller = (uintptr_t)caller;
	if (thread->call.depth == 1)
		return finish(thread);
	ft_steps_leave(thread);
	thread->call.depth--;
	return 0;
}

int fixed_time_end(struct fixed_time_interval *interval)
{
	return ft_stages_return(ft_interval_settle(interval, __builtin_return_address(0)));
}

int ft_interval_cut(struct fixed_time_interval *interval, bool has_begun)
{
	struct ft_thread *thread = &ft_self;
	uint64_t depth = thread->call.depth;

	ft_registry_let_go();
	thread->busy = 0;
	while (depth && depth <= FT_CHECKED_DEPTH &&
	       thread->call.open[depth - 1] != interval->index)
		depth--;
	if (depth && has_begun) {
		thread->call.depth = depth;
		return fixed_time_end(interval);
	}
	if (depth)
		thread->call.depth = depth - 1;
	if (thread->call.depth || !thread->link.page)
		return 0;
	if (thread->watch)
		ft_watch_stop(thread->watch);
	if (thread->link.page->control)
		thread->link.page->control->phase = FIXEDTIME_PHASE_OUTSIDE;
	give_back_core(thread);
	return 0;
}

/* It runs as the process exits, too. */
static void __attribute__((destructor)) abandon(void)
{
	if (ft_self.call.depth)
		ft_stages_return(finish(&ft_self));
}
