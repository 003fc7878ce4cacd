/* SPDX-License-Identifier: MIT */
/*
 * All that a policy can ask for beyond the plain pad is a mode. A plan lists those
 * that it has, and nest.c calls them in that order. Any operation may be NULL.
 */
#ifndef FT_MODE_H
#define FT_MODE_H

#include <errno.h>

#include "core/nest.h"

struct ft_mode {
	/* Whether a plan with these settings has the mode. */
	bool (*applies)(const struct ft_plan *plan);

	/* On lookup, under the registry's lock: could this thread give it? */
	int (*check)(struct ft_thread *thread, const struct ft_plan *plan);

	/* On each begin, before the clock is read. The nest has a depth if the call is nested. */
	int (*enter)(struct ft_thread *thread, const struct ft_plan *plan,
		     const struct ft_request *request);
	void (*leave_nested)(struct ft_thread *thread);

	/* The rest are for the outermost interval. This one may set the nest's @work_error. */
	void (*end_work)(struct ft_thread *thread);

	/* The nest has been set aside, or @arrives again. */
	void (*move)(struct ft_thread *thread, bool arrives);

	/* After the pad, or with none. It must do no harm where there is nothing to undo. */
	void (*release)(struct ft_thread *thread);

	/* Runs the work of fixed_time_call(). */
	int (*run)(const struct ft_plan *plan, void (*work)(void *), void *arg);
};

extern const struct ft_mode ft_mode_level, ft_mode_pin, ft_mode_cleanse, ft_mode_regions,
	ft_mode_warm, ft_mode_transactional, ft_mode_constant_trace, ft_mode_keys, ft_mode_step;

/* Visits each mode of @plan that has @operation. */
#define ft_for_each_mode(mode, plan, operation)                                                    \
	for (const struct ft_mode *const *each = (plan)->modes, *(mode); ((mode) = *each); each++) \
		if ((mode)->operation)

/* Gives a span an interpreter's way out. */
int ft_mode_interpreted(struct ft_span *span);

/* Turns the cause in fixed_time_error() into the interval's refusal. Passes 0 through. */
static inline int ft_mode_refuse(const struct ft_plan *plan, const char *need, int error)
{
	return error ? ft_fail(-error, "[%s] requires %s, but %s", plan->interval->name, need,
			       fixed_time_error())
		     : 0;
}

/* Only the outermost interval can give @need. */
static inline int ft_mode_refuse_nested(const struct ft_thread *thread, const struct ft_plan *plan,
					const char *need)
{
	return ft_mode_refuse(plan, need,
			      ft_fail(ENOTSUP,
				      "it is nested in [%s], which does not; set it there too",
				      ft_outermost(&thread->nest)->name));
}

#endif
