// SPDX-License-Identifier: MIT
/* What an interval may require of its thread: the module, work that never blocks, and a core. */
#include "core/kernel/exclusive.h"
#include "mode.h"

/* Only the module can tell that the work blocked. */
static uint64_t needed_level(const struct ft_plan *plan)
{
	uint64_t level = plan->value[FT_KEY_REQUIRE];

	return plan->value[FT_KEY_BLOCKING] && level < FIXED_TIME_LEVEL_ISOLATION
		       ? FIXED_TIME_LEVEL_ISOLATION
		       : level;
}

static bool needs_module(const struct ft_plan *plan)
{
	return needed_level(plan) > FIXED_TIME_LEVEL_PADDING;
}

static int check_module(struct ft_thread *thread, const struct ft_plan *plan)
{
	if (thread->link.page->counters)
		return 0;
	return ft_mode_refuse(plan, ft_keys[FT_KEY_REQUIRE].choices[needed_level(plan)],
			      ft_fail(ENOTSUP, "%s", ft_link_problem(&thread->link)));
}

static int enter_level(struct ft_thread *thread, const struct ft_plan *plan,
		       const struct ft_request *request)
{
	int error = check_module(thread, plan);

	(void)request;
	if (!error && thread->nest.depth &&
	    plan->value[FT_KEY_BLOCKING] > thread->nest.span.plan->value[FT_KEY_BLOCKING])
		return ft_mode_refuse_nested(thread, plan, "blocking = refuse");
	return error;
}

static void judge_blocking(struct ft_thread *thread)
{
	const struct ft_span *span = &thread->nest.span;

	if (span->plan->value[FT_KEY_BLOCKING] && thread->link.page->counters &&
	    thread->link.page->counters->blocks != span->credit.base.blocks)
		thread->nest.work_error = ft_fail(
			EDEADLK,
			"[%s] blocked, which its policy refuses; move the I/O out of it, or set blocking = allow",
			span->plan->interval->name);
}

const struct ft_mode ft_mode_level = {
	.applies = needs_module,
	.check = check_module,
	.enter = enter_level,
	.end_work = judge_blocking,
};

static bool is_exclusive(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_REQUIRE] == FIXED_TIME_LEVEL_EXCLUSIVE;
}

static bool needs_core(const struct ft_plan *plan)
{
	return is_exclusive(plan) || plan->value[FT_KEY_PIN];
}

static int check_core(struct ft_thread *thread, const struct ft_plan *plan)
{
	return is_exclusive(plan)
		       ? ft_mode_refuse(plan, "exclusive", ft_exclusive_check(&thread->link))
		       : ft_mode_refuse(plan, "pinning", ft_pin_check());
}

static int take_core(struct ft_thread *thread, const struct ft_plan *plan,
		     const struct ft_request *request)
{
	const char *need = is_exclusive(plan) ? "exclusive" : "pinning";
	const struct ft_link_page *page = thread->link.page;
	bool held = page->pin.held;
	int error;

	(void)request;
	if (is_exclusive(plan) ? page->exclusive : held)
		return 0;
	if (thread->nest.depth)
		return ft_mode_refuse_nested(thread, plan, need);
	error = ft_exclusive_enter(&thread->link, is_exclusive(plan));
	thread->nest.pinned_for_call = !error && !held && plan->value[FT_KEY_PIN] == FT_PIN_CALL;
	return ft_mode_refuse(plan, need, error);
}

static void give_back_core(struct ft_thread *thread)
{
	volatile struct fixedtime_control *control = thread->link.page->control;

	if (!thread->nest.pinned_for_call)
		return;
	/* The system calls that follow would outlast the stages. */
	ft_stages_run();
	if (control)
		control->phase = FIXEDTIME_PHASE_OUTSIDE;
	ft_exclusive_leave(&thread->link);
	thread->nest.pinned_for_call = false;
}

const struct ft_mode ft_mode_pin = {
	.applies = needs_core,
	.check = check_core,
	.enter = take_core,
	.release = give_back_core,
};
