// SPDX-License-Identifier: MIT
/*
 * Budgets for kinds of keys, and for public steps.
 *
 * A step moves the deadline by its budget, never by the time that it took. So an
 * observer learns that it ran, and nothing else. Whether that is public depends on
 * what encloses it, so a step moves only the deadline of the section that it names.
 */
#include <errno.h>

#include "thread.h"

bool ft_interval_is_keyed(const struct fixed_time_interval *interval)
{
	if (ft_self.call.depth)
		return false;
	return ft_profiles(interval) || ft_setting(interval, FT_KEY_KEY_BUDGETS);
}

uint64_t ft_steps_prepare(struct ft_steps *steps, struct fixed_time_interval *interval,
			  const char *kind)
{
	const struct ft_key_budget *key;
	uint64_t ns;

	steps->key = NULL;
	steps->depth = 0;
	steps->profiled_kind = kind && ft_profiles(interval) ? ft_profile_kind(kind) : 0;
	if (!kind || ft_profiles(interval))
		return ft_setting(interval, FT_KEY_BUDGET);
	key = ft_key_budgets_find(interval->key_budgets, kind);
	ns = key ? key->ns[FT_KEY_NO_STEP] : 0;
	if (ns) {
		steps->key = key;
		return ns;
	}
	if (!atomic_exchange(&interval->warned_of_kind, true))
		ft_warn("[%s] has no budget for %s keys, so they get the section's, which may be too short; run \"fixedtime profile\" with one",
			interval->name, kind);
	return ft_setting(interval, FT_KEY_BUDGET);
}

/* Nothing has been settled during the work, so the deadline can simply be set again. */
static void extend(struct ft_thread *thread, uint64_t ns)
{
	volatile struct fixedtime_control *control = thread->link.page->control;
	struct ft_deadline *deadline = &thread->call.pad.deadline;

	deadline->window +=
		(uint64_t)((unsigned __int128)deadline->window * ns / deadline->budget_ns);
	deadline->budget_ns += ns;
	ft_deadline_arm(deadline);
	if (control)
		control->budget_ns = deadline->budget_ns;
}

void ft_interval_key_step(enum ft_key_step step)
{
	struct ft_thread *thread = &ft_self;
	struct ft_open_call *call = &thread->call;

	if (!call->depth || call->work_ended || thread->busy)
		return;
	if (ft_profiles(call->outermost)) {
		call->trial.key_step = step;
	} else if (call->steps.key) {
		/* The section's budget holds a whole call with every step that was profiled. */
		extend(thread,
		       call->steps.key->ns[step] ?: ft_setting(call->outermost, FT_KEY_BUDGET));
	}
}

int ft_steps_enter(struct ft_thread *thread, const struct fixed_time_interval *interval,
		   uint64_t length)
{
	struct ft_open_call *call = &thread->call;
	uint64_t section = ft_setting(interval, FT_KEY_STEP_OF);
	unsigned __int128 ns;

	/* A jump may have left the last step without its end. */
	if (call->steps.depth > call->depth)
		call->steps.depth = 0;
	if (!section || section != call->outermost->section || call->steps.depth ||
	    call->work_ended)
		return 0;
	if (ft_profiles(interval)) {
		call->steps.trial = (struct ft_trial){ .interval = interval, .length = length };
		ft_profile_start_step(&call->steps.trial, &call->trial, &thread->link);
	} else {
		ns = (unsigned __int128)length * ft_setting(interval, FT_KEY_PER_UNIT) +
		     ft_setting(interval, FT_KEY_BUDGET);
		if (ns + call->pad.deadline.budget_ns > FT_MAX_TIME_NS)
			return ft_fail(EOVERFLOW, "[%s] would make [%s] take over an hour",
				       interval->name, call->outermost->name);
		extend(thread, (uint64_t)ns);
	}
	call->steps.depth = call->depth + 1;
	return 0;
}

void ft_steps_leave(struct ft_thread *thread)
{
	struct ft_open_call *call = &thread->call;

	if (call->steps.depth != call->depth)
		return;
	call->steps.depth = 0;
	if (ft_profiles(call->outermost))
		ft_profile_end_step(&call->steps.trial, &call->trial, &thread->link);
}
