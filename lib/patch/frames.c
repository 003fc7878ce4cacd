// SPDX-License-Identifier: MIT
/* Each thread's stack of open probed calls. Nothing here allocates or locks. */
#include "probe.h"

#include <signal.h>
#include <stdatomic.h>
#include <unwind.h>

_Static_assert(offsetof(struct ft_probe, original) == FT_PROBE_ORIGINAL, "thunk.S");
_Static_assert(offsetof(struct ft_frame, return_address) == FT_FRAME_RETURN, "thunk.S");
_Static_assert(offsetof(struct ft_frame, rbx) == FT_FRAME_RBX, "thunk.S");
_Static_assert(offsetof(struct ft_frame, original) == FT_FRAME_ORIGINAL, "thunk.S");

static __thread __attribute__((tls_model("initial-exec"))) struct {
	struct ft_frame *top;
	/* Ended, but an unwinder has yet to read the caller's registers from it. */
	const struct ft_frame *unwinding;
	bool in_callback;
	struct ft_frame frames[FT_MAX_FRAMES];
} thread;

bool ft_set_in_callback(bool in_callback)
{
	bool before = thread.in_callback;

	thread.in_callback = in_callback;
	return before;
}

static void __attribute__((noreturn)) lost_track(void)
{
	ft_refuse(
		"a hooked function was left by a coroutine switch or __builtin_longjmp, which cannot be padded; hook a function that runs to its end on one stack");
}

static bool on_signal_stack(void)
{
	stack_t stack;

	return !sigaltstack(NULL, &stack) && (stack.ss_flags & SS_ONSTACK);
}

/*
 * A frame that was left unseen would make every later call count as nested,
 * and so run with no pad. A signal handler may interrupt the thunk itself,
 * when the slot does not hold the thunk's address yet or any more.
 */
static void check_still_open(const struct ft_frame *frame, const uint64_t *slot)
{
	if (slot < frame->slot &&
	    (*frame->slot == (uintptr_t)ft_thunk_return || *frame->slot == frame->return_address))
		return;
	if (!on_signal_stack())
		lost_track();
}

/*
 * A signal handler's call would overwrite a frame that is not claimed yet, and
 * would read one that is. So fill it first, and again if a handler came between.
 */
static void claim(struct ft_frame *frame, struct ft_frame *outer, const struct ft_call *call,
		  bool in_callback)
{
	do {
		thread.top = outer;
		atomic_signal_fence(memory_order_seq_cst);
		frame->slot = &call->return_address;
		atomic_signal_fence(memory_order_seq_cst);
		frame->return_address = call->return_address;
		frame->rbx = call->rbx;
		frame->original = call->probe->original;
		frame->probe = call->probe;
		frame->outer = outer;
		frame->in_callback = in_callback;
		atomic_signal_fence(memory_order_seq_cst);
		thread.top = frame;
		atomic_signal_fence(memory_order_seq_cst);
	} while (frame->slot != &call->return_address);
}

struct ft_frame *ft_frame_open(struct ft_call *call)
{
	const struct ft_probe *probe = call->probe;
	struct ft_frame *outer = thread.top;
	struct ft_frame *frame = outer ? outer + 1 : thread.frames;
	bool in_callback = thread.in_callback;
	bool followed;

	if (!probe->leave) {
		probe->enter(NULL, call);
		return NULL;
	}
	if (in_callback && probe->used_by_callbacks)
		return NULL;
	if (call->return_address == (uintptr_t)ft_thunk_return)
		return NULL;

	thread.in_callback = true;
	if (outer)
		check_still_open(outer, &call->return_address);
	if (frame == thread.unwinding)
		frame++;
	followed = frame < thread.frames + FT_MAX_FRAMES;
	if (followed) {
		claim(frame, outer, call, in_callback);
		followed = probe->enter(frame, call);
	}
	thread.in_callback = in_callback;
	if (followed)
		return frame;
	thread.top = outer;
	return NULL;
}

/*
 * The frame stays open while the callback runs. Should a signal handler jump
 * out of the callback, it runs again, and so the pad is still completed.
 */
static void close_top(void)
{
	const struct ft_frame *frame = thread.top;

	thread.in_callback = true;
	frame->probe->leave(frame);
	thread.in_callback = frame->in_callback;
	thread.top = frame->outer;
}

void ft_frame_return(struct ft_frame *frame)
{
	if (frame != thread.top)
		lost_track();
	close_top();
}

void ft_frame_unwind(void)
{
	if (!thread.top)
		lost_track();
	thread.unwinding = thread.top;
	close_top();
}

/* The comparison wraps, so it holds too for a jump off a signal stack that lies higher. */
void ft_frames_jump(uintptr_t from, uintptr_t to)
{
	while (thread.top && (uintptr_t)thread.top->slot - from < to - from)
		close_top();
}

/*
 * Called for the thunk's frame once the function's own destructors have run.
 * It asks the unwinder nothing, so it suits whichever one the program links.
 * Forced unwinding is left to escapes.c.
 */
_Unwind_Reason_Code ft_frame_personality(int version, _Unwind_Action actions)
{
	(void)version;
	if ((actions & _UA_CLEANUP_PHASE) && !(actions & _UA_FORCE_UNWIND))
		ft_frame_unwind();
	return _URC_CONTINUE_UNWIND;
}
