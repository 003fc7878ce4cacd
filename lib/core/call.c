// SPDX-License-Identifier: MIT
/* fixed_time_call(): begin, the work and end, however the work is left. */
#include "core/modes/mode.h"

struct call {
	struct fixed_time_interval *interval; /* NULL unless it is open */
	uint32_t depth;
};

/* Whatever the work has left open ends too, or this end would skip the pad. */
static int settle_call(const struct call *call)
{
	int error = 0, end_error;

	if (ft_self.nest.depth > call->depth) {
		ft_self.nest.depth = call->depth;
		error = ft_fail(EINVAL,
				"the work of [%s] left an interval open; end it on every path",
				call->interval->name);
	}
	end_error = ft_nest_close(call->interval, NULL);
	return end_error ? end_error : error;
}

static void end_if_unwound(const struct call *call)
{
	if (call->interval)
		ft_stages_return(settle_call(call));
}

/* All but the stages. Not inlined, as its clean-up would keep them from being a tail call. */
static int __attribute__((noinline))
run_and_settle(struct fixed_time_interval *interval, void (*work)(void *), void *arg)
{
	/* A C++ exception or pthread_exit() unwinds through this frame. */
	struct call call
		__attribute__((cleanup(end_if_unwound))) = { interval, ft_self.nest.depth };
	const struct ft_plan *plan = interval->plan;
	const struct ft_mode *runner = NULL;
	int error, outcome = 0;

	ft_for_each_mode(mode, plan, run)
		runner = mode;
	if (runner)
		outcome = runner->run(plan, work, arg);
	else
		work(arg);

	error = settle_call(&call);
	call.interval = NULL;
	return error ? error : outcome;
}

int fixed_time_call_length(struct fixed_time_interval *interval, uint64_t length,
			   void (*work)(void *), void *arg)
{
	int error;

	if (!work)
		return ft_fail(EINVAL, "fixed_time_call: the work is NULL");
	error = ft_nest_open(interval, &(struct ft_request){ .length = length, .runs_work = true });
	if (error)
		return error;
	if (ft_self.nest.depth == 1)
		ft_self.nest.span.caller = (uintptr_t)__builtin_return_address(0);
	return ft_stages_return(run_and_settle(interval, work, arg));
}

int fixed_time_call(struct fixed_time_interval *interval, void (*work)(void *), void *arg)
{
	return fixed_time_call_length(interval, 0, work, arg);
}
