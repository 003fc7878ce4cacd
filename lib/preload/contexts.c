// SPDX-License-Identifier: MIT
/*
 * Keeps apart the calls that share a thread but not a chain of callers: those of
 * two coroutines, and those of a signal handler and the code that it interrupts.
 * Each must get a pad of its own, and not count as nested in the other.
 */
#include "reply.h"

#include <alloca.h>
#include <signal.h>
#include <stdatomic.h>
#include <ucontext.h>

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* The program's own. The kernel is given on_signal() only once a function is hooked. */
static signal_handler *_Atomic handlers[NSIG];
static atomic_bool wraps_handlers;
static typeof(sigaction) *first_sigaction;

void ft_set_aside(struct ft_aside *aside)
{
	*aside = (struct ft_aside){ .hold = ft_hold };
	ft_nest_swap(&aside->nest);
	ft_hold.is_inside = ft_hold.is_held = false;
}

void ft_take_back(struct ft_aside *aside)
{
	bool in_callback = ft_set_in_callback(true);

	ft_hold_exit();
	ft_hold = aside->hold;
	ft_nest_swap(&aside->nest);
	ft_set_in_callback(in_callback);
}

/* The coroutine's open calls wait on its own stack, and go when that does. */
static bool on_swapcontext(struct ft_frame *frame, struct ft_call *call)
{
	typeof(swapcontext) *original = call->probe->original;
	size_t size = ft_frames_size();
	struct ft_aside aside;
	void *frames;
	int result;

	(void)frame;
	if (!size)
		return false;
	frames = alloca(size);
	ft_nest_note_block(&ft_self.nest);
	ft_set_aside(&aside);
	ft_frames_park(frames);
	result = original((void *)call->arguments[0], (void *)call->arguments[1]);
	ft_frames_resume(frames);
	ft_take_back(&aside);
	ft_call_finish(call, result);
	return false;
}

/* On x86-64 the kernel passes all three arguments, whether or not SA_SIGINFO is set. */
static void on_signal(int number, siginfo_t *info, void *context)
{
	ft_frames_interrupt(handlers[number], number, info, context);
}

static bool is_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
	       action->sa_sigaction != on_signal;
}

/* A child of vfork() resets its handlers here, in its parent's memory: so those leave no trace. */
static bool on_sigaction(struct ft_frame *frame, struct ft_call *call)
{
	typeof(sigaction) *original = call->probe->original;
	const struct sigaction *action = (const void *)call->arguments[1];
	struct sigaction *old = (void *)call->arguments[2], wrapped;
	int number = (int)call->arguments[0], result;
	signal_handler *before;

	(void)frame;
	if (number < 1 || number >= NSIG)
		return false;
	before = handlers[number];
	if (action && is_handler(action)) {
		before = atomic_exchange(&handlers[number], action->sa_sigaction);
		wrapped = *action;
		if (wraps_handlers)
			wrapped.sa_sigaction = on_signal;
		action = &wrapped;
	}
	result = original(number, action, old);
	if (!result && old && old->sa_sigaction == on_signal)
		old->sa_sigaction = before;
	ft_call_finish(call, result);
	return false;
}

void ft_contexts_wrap_handlers(void)
{
	struct sigaction action;

	if (atomic_exchange(&wraps_handlers, true))
		return;
	for (int number = 1; number < NSIG; number++) {
		if (!handlers[number] || first_sigaction(number, NULL, &action) ||
		    action.sa_sigaction != handlers[number])
			continue;
		action.sa_sigaction = on_signal;
		first_sigaction(number, &action, NULL);
	}
}

void ft_contexts_watch(const struct ft_object *object)
{
	struct ft_probe *probes;

	if (!ft_object_is_named(object, "libc.so.6"))
		return;
	probes = ft_allocate(2 * sizeof(*probes));
	probes[0].enter = on_swapcontext;
	probes[1].enter = on_sigaction;
	ft_watch_place(&probes[0], object, "swapcontext");
	ft_watch_place(&probes[1], object, "sigaction");
	if (!first_sigaction)
		first_sigaction = probes[1].original;
}
