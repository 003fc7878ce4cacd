// SPDX-License-Identifier: MIT
/* fixed_time_call(): the modes that need to call the work themselves. */
#include <alloca.h>
#include <errno.h>

#include "core/modes/transaction.h"
#include "thread.h"
#include "core/base/x86.h"

/* Not inlined, so that its return gives the stack back. */
static void __attribute__((noinline))
call_clear_of_tables(const struct fixed_time_interval *interval, void (*work)(void *), void *arg)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	char *gap = alloca((here - interval->stack_top) % FT_L1_WAY_SIZE);

	__asm__ volatile("" : : "r"(gap) : "memory");
	work(arg);
	__asm__ volatile("" : : "r"(gap) : "memory");
}

struct call {
	struct fixed_time_interval *interval; /* NULL unless it is open */
	uint64_t depth;
};

/* Whatever the work has left open ends too, or this end would skip the pad. */
static int settle_call(const struct call *call)
{
	int error = 0, end_error;

	if (ft_self.call.depth > call->depth) {
		ft_self.call.depth = call->depth;
		error = ft_fail(EINVAL,
				"the work of [%s] left an interval open; end it on every path",
				call->interval->name);
	}
	end_error = ft_interval_settle(call->interval, NULL);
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
		__attribute__((cleanup(end_if_unwound))) = { interval, ft_self.call.depth };
	int error, outcome = 0;

	if (ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_TRANSACTIONAL)
		outcome = ft_transaction_run(interval, work, arg);
	else if (ft_setting(interval, FT_KEY_MODE) == FIXED_TIME_MODE_WARM)
		call_clear_of_tables(interval, work, arg);
	else
		work(arg);
	if (outcome)
		ft_error_set(
			"[%s] aborted on every attempt, so the work has not run; declare all that it touches, or split it",
			interval->name);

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
	error = ft_interval_open(interval, length, 0);
	if (error)
		return error;
	if (ft_self.call.depth == 1)
		ft_self.call.pad.caller = (uintptr_t)__builtin_return_address(0);
	return ft_stages_return(run_and_settle(interval, work, arg));
}

int fixed_time_call(struct fixed_time_interval *interval, void (*work)(void *), void *arg)
{
	return fixed_time_call_length(interval, 0, work, arg);
}
