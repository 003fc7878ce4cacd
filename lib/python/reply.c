// SPDX-License-Identifier: MIT
/*
 * Hands a python: hook's interval to the preload helper, which ends it at the reply.
 *
 * CPython releases the GIL around each write, so the pad runs without it, and other
 * threads see what they saw of the work before it was protected.
 */
#include "reply.h"
#include "greenlets.h"

#include "core/policy/settings.h"
#include "core/reply.h"

bool ft_call_is_held(const struct fixed_time_interval *interval)
{
	return interval && interval->plan->value[FT_KEY_UNTIL] == FT_UNTIL_REPLY;
}

bool ft_call_hold(struct fixed_time_interval *interval)
{
	PyThreadState *thread;
	bool was_inside;

	if (!ft_reply_holder)
		ft_die("[%s] has until = reply, which needs the preload helper; use \"fixedtime run\"",
		       interval->name);
	if (ft_greenlets_exist() && ft_greenlets_in_child())
		ft_die("[%s] has until = reply, which cannot tell one greenlet's reply from another's; remove it, or use threads",
		       interval->name);
	if (!ft_reply_holder->owes_pad())
		return ft_reply_holder->enter(interval, 0);
	thread = PyEval_SaveThread();
	was_inside = ft_reply_holder->enter(interval, 0);
	PyEval_RestoreThread(thread);
	return was_inside;
}

void ft_call_leave_held(bool was_inside)
{
	PyThreadState *thread = ft_reply_holder->pads_at_return() ? PyEval_SaveThread() : NULL;

	ft_reply_holder->leave(was_inside);
	if (thread)
		PyEval_RestoreThread(thread);
}
