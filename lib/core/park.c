// SPDX-License-Identifier: MIT
/* Takes the open call off its thread while a coroutine or a signal handler makes calls of its own. */
#include "registry.h"
#include "thread.h"

struct parked {
	struct ft_open_call call;
	unsigned int busy;
	uint64_t phase; /* as the control page had it */
	bool is_watched;
};

_Static_assert(sizeof(struct parked) <= FT_PARKED_SIZE, "private.h");

static volatile struct fixedtime_control *control_of(const struct ft_thread *thread)
{
	return thread->link.page ? thread->link.page->control : NULL;
}

size_t ft_parked_size(void)
{
	return FT_PARKED_SIZE;
}

void ft_interval_interrupt(void *state)
{
	struct ft_thread *thread = &ft_self;
	volatile struct fixedtime_control *control = control_of(thread);
	struct parked *parked = state;

	parked->call = thread->call;
	parked->busy = thread->busy;
	parked->phase = control ? control->phase : FIXEDTIME_PHASE_WORK;
	parked->is_watched = thread->watch && (thread->watch->turn & 1);
	if (parked->is_watched)
		ft_watch_stop(thread->watch);
	if (control)
		control->phase = FIXEDTIME_PHASE_OUTSIDE;
	thread->call.depth = 0;
	thread->call.pinned_for_call = false;
	thread->busy = 0;
}

void ft_interval_park(void *state)
{
	if (!ft_self.busy)
		ft_interval_blocked();
	ft_interval_interrupt(state);
}

void ft_interval_resume(const void *state)
{
	struct ft_thread *thread = &ft_self;
	volatile struct fixedtime_control *control = control_of(thread);
	const struct parked *parked = state;
	const struct ft_open_call *call = &parked->call;

	thread->call = *call;
	thread->busy = parked->busy;
	if (parked->is_watched && thread->watch)
		ft_watch_start(thread->watch, call->outermost->name,
			       call->pad.deadline.budget_ns +
				       ft_setting(call->outermost, FT_KEY_WATCHDOG));
	if (!control || !call->depth)
		return;
	control->start = call->pad.deadline.start;
	control->budget_ns = call->pad.deadline.budget_ns;
	control->flags = FIXEDTIME_CONTROL_NO_EXTENSION;
	control->entries++;
	control->phase = parked->phase;
}
