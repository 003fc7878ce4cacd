// SPDX-License-Identifier: MIT
/* Ends an interval at a reply, which may come at any depth of the intervals inside it. */
#include <string.h>

#include "core/base/clock.h"
#include "core/report/status.h"
#include "reply.h"
#include "thread.h"

/* A reply that has not come this many budgets and a second after the return never will. */
#define STALE_BUDGETS 4

static const struct ft_reply_holder *holder;

void ft_reply_register(const struct ft_reply_holder *helper)
{
	holder = helper;
}

const struct ft_reply_holder *ft_reply_holder(void)
{
	return holder;
}

int ft_reply_begin(struct fixed_time_interval *interval, uint64_t length, bool *owns)
{
	int error = fixed_time_begin_length(interval, length);

	*owns = !error && ft_self.call.depth == 1;
	if (*owns)
		ft_self.abandon = holder->abandon;
	return error || *owns ? error : ft_interval_settle(interval, NULL);
}

/* The registry keeps the intervals in one array. */
static struct fixed_time_interval *numbered(uint16_t index)
{
	return ft_self.call.outermost - ft_self.call.outermost->index + index;
}

static int pad_and_restart(unsigned int ended)
{
	struct ft_open_call *call = &ft_self.call;
	uint64_t depth = call->depth - ended;
	uint16_t open[FT_CHECKED_DEPTH] = { 0 };
	int error;

	memcpy(open, call->open + ended, sizeof(open) - ended * sizeof(*open));
	call->depth = 1;
	error = fixed_time_end(call->outermost);
	if (!error)
		error = ft_interval_open(numbered(open[0]), 0, 0);
	if (error)
		return error;
	ft_status->calls[ft_self.shard][open[0]]--;
	memcpy(call->open, open, sizeof(open));
	call->depth = depth;
	return 0;
}

int ft_reply_pad(const struct fixed_time_interval *owned)
{
	struct ft_open_call *call = &ft_self.call;
	bool ends = call->outermost == owned;

	if (!call->depth)
		return 0;
	if (call->depth > ends)
		return pad_and_restart(ends);
	return ft_interval_settle(call->outermost, __builtin_return_address(0));
}

bool ft_reply_drop(struct fixed_time_interval *owned)
{
	return ft_self.call.depth == 1 && ft_self.call.outermost == owned &&
	       !ft_interval_cut(owned, false);
}

uint64_t ft_reply_now_ns(void)
{
	return ft_clock_monotonic();
}

bool ft_reply_is_stale(uint64_t since_ns)
{
	return ft_clock_monotonic() - since_ns >
	       STALE_BUDGETS * ft_self.call.pad.deadline.budget_ns + FT_NS_PER_S;
}

void ft_reply_note_unheld(struct fixed_time_interval *interval, const char *cause, bool falls_back)
{
	bool falls = falls_back && !atomic_exchange(&interval->family->ends_at_return, true);

	ft_status->unheld[interval->index]++;
	if (!atomic_exchange(&interval->family->warned_of_unheld, true) || falls)
		ft_warn("[%s] may not have held its reply: %s%s. Only the hooked thread's own write to a socket, through libc, is held; hook a function of the thread that replies, or hold the reply in nginx",
			interval->name, cause,
			falls ? "; from now on it pads at the return, if no reply comes first"
			      : "");
}

bool ft_reply_has_fallen_back(const struct fixed_time_interval *interval)
{
	return interval->family->ends_at_return;
}
