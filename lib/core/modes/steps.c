// SPDX-License-Identifier: MIT
/*
 * Budgets for kinds of keys, and for public steps.
 *
 * A step moves the deadline by its budget, never by the time that it took. So an
 * observer learns that it ran, and nothing else. Whether that is public depends on
 * what encloses it, so a step moves only the deadline of the section that it names.
 */
#include "core/policy/key_budgets.h"
#include "core/report/profile.h"
#include "mode.h"

static void extend(struct ft_thread *thread, uint64_t ns)
{
	volatile struct fixedtime_control *control = thread->link.page->control;
	struct ft_span *span = &thread->nest.span;

	ft_span_extend(span, ns);
	if (control)
		control->budget_ns =
			ft_deadline_allowed_ns(&span->deadline) + span->deadline.extra_ns;
}

static bool has_keys(const struct ft_plan *plan)
{
	return plan->key_budgets || plan->profiles;
}

static int enter_with_key(struct ft_thread *thread, const struct ft_plan *plan,
			  const struct ft_request *request)
{
	struct ft_nest *nest = &thread->nest;

	if (nest->depth)
		return 0;
	nest->key = request->kind ? ft_key_budgets_find(plan->key_budgets, request->kind) : NULL;
	if (!request->kind)
		return 0;
	if (plan->profiles)
		nest->span.profile_tags[FT_TAG_KIND] = ft_profile_kind(request->kind);
	else if (nest->key)
		nest->span.deadline.budget_ns += nest->key->ns[FT_KEY_NO_STEP] - plan->budget_ns;
	else if (!atomic_exchange(&plan->interval->warned_of_kind, true))
		ft_warn("[%s] has no budget for %s keys, so they get the section's, which may be too short; run \"fixedtime profile\" with one",
			plan->interval->name, request->kind);
	return 0;
}

const struct ft_mode ft_mode_keys = { .applies = has_keys, .enter = enter_with_key };

void ft_nest_key_step(struct ft_thread *thread, enum ft_key_step step)
{
	struct ft_nest *nest = &thread->nest;
	const struct ft_plan *plan = nest->span.plan;

	if (!nest->depth || nest->span.work_end || nest->busy || !has_keys(plan))
		return;
	/* The section's budget holds a whole call with every step that was profiled. */
	if (plan->profiles)
		nest->span.profile_tags[FT_TAG_KEY_STEP] = step;
	else if (nest->key)
		extend(thread, nest->key->ns[step] ?: plan->budget_ns);
}

static bool is_step(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_STEP_OF];
}

static int enter_step(struct ft_thread *thread, const struct ft_plan *plan,
		      const struct ft_request *request)
{
	struct ft_nest *nest = &thread->nest;
	uint64_t ns = ft_plan_budget(plan, request->length);

	/* A jump may have left the last step without its end. */
	if (nest->step_depth > nest->depth)
		nest->step_depth = 0;
	if (!nest->depth || plan->value[FT_KEY_STEP_OF] != ft_outermost(nest)->section ||
	    nest->step_depth || nest->span.work_end)
		return 0;
	if (ns + nest->span.deadline.budget_ns > FT_MAX_TIME_NS)
		return ft_fail(EOVERFLOW, "[%s] would make [%s] take over an hour",
			       plan->interval->name, ft_outermost(nest)->name);
	nest->step_depth = nest->depth + 1;
	if (plan->profiles)
		ft_profile_begin_step(&nest->step, plan, request->length, thread->link.page);
	else
		extend(thread, ns);
	return 0;
}

static void leave_step(struct ft_thread *thread)
{
	struct ft_nest *nest = &thread->nest;

	if (nest->step_depth != nest->depth)
		return;
	nest->step_depth = 0;
	if (nest->span.plan->profiles)
		ft_profile_end_step(&nest->step, &nest->span);
}

const struct ft_mode ft_mode_step = {
	.applies = is_step,
	.enter = enter_step,
	.leave_nested = leave_step,
};
