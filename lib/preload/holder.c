// SPDX-License-Identifier: MIT
/* Lends hold.c to the core and the Python binding, whose calls come from no callback. */
#include "reply.h"

#include <core/reply.h>

static bool enter_from_runtime(struct fixed_time_interval *interval, uint64_t length)
{
	bool in_callback = ft_set_in_callback(true);
	bool was_inside = ft_hold_enter(interval, length);

	ft_set_in_callback(in_callback);
	return was_inside;
}

static void leave_from_runtime(bool was_inside)
{
	bool in_callback = ft_set_in_callback(true);

	ft_hold_leave(was_inside);
	ft_set_in_callback(in_callback);
}

static void expire_from_runtime(void)
{
	bool in_callback = ft_set_in_callback(true);

	ft_hold_expire();
	ft_set_in_callback(in_callback);
}

static bool owes_pad(void)
{
	return ft_hold.is_held && !ft_hold.is_inside;
}

void ft_hold_init(void)
{
	static const struct ft_reply_holder holder = { enter_from_runtime, leave_from_runtime,
						       owes_pad, ft_hold_pads_at_return,
						       expire_from_runtime };

	ft_reply_holder = &holder;
}
