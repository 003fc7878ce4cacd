// SPDX-License-Identifier: MIT
/* Each thread's stack of open probed calls. Nothing here allocates or locks. */
#include "probe.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unwind.h>

/*
 * A call this far below the one before it is taken to be on another stack. Those
 * of coroutines are small and lie side by side. To err costs a second pad.
 */
#define THREAD_STACK_REACH (8UL << 20)
#define COROUTINE_STACK_REACH (16UL << 10)

extern void *__libc_stack_end;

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
		"a hooked function was left by __builtin_longjmp or by a coroutine switch other than swapcontext, which cannot be padded; hook a function that runs to its end on one stack");
}

static const void *first_thread;

void ft_frames_init(void)
{
	first_thread = &thread;
}

/* glibc puts a thread's own storage at the top of its stack, but for the first thread's. */
static uintptr_t reach_below(const uint64_t *slot)
{
	const void *top = first_thread == &thread ? __libc_stack_end : &thread;

	return (uintptr_t)top - (uintptr_t)slot < THREAD_STACK_REACH ? THREAD_STACK_REACH
								     : COROUTINE_STACK_REACH;
}

static bool on_signal_stack(void)
{
	stack_t stack;

	return !sigaltstack(NULL, &stack) && (stack.ss_flags & SS_ONSTACK);
}

/*
 * A frame that was left unseen would make every later call count as nested,
 * and so run with no pad. A handler that was set by a raw system call is not
 * announced, and may interrupt the thunk itself, when the slot does not hold
 * the thunk's address yet or any more.
 */
static bool is_apart_from(const struct ft_frame *frame, const uint64_t *slot)
{
	if (frame->handler_stack)
		return true;
	if (slot < frame->slot &&
	    (*frame->slot == (uintptr_t)ft_thunk_return || *frame->slot == frame->return_address))
		return (uintptr_t)frame->slot - (uintptr_t)slot > reach_below(frame->slot);
	if (!on_signal_stack())
		lost_track();
	return true;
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
		frame->handler_stack = 0;
		frame->in_callback = in_callback;
		frame->cookie = 0;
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
	bool followed, is_apart;

	if (!probe->leave) {
		probe->enter(NULL, call);
		return NULL;
	}
	if (in_callback && probe->used_by_callbacks)
		return NULL;
	if (call->return_address == (uintptr_t)ft_thunk_return)
		return NULL;

	thread.in_callback = true;
	is_apart = outer && is_apart_from(outer, &call->return_address);
	if (frame == thread.unwinding)
		frame++;
	followed = frame < thread.frames + FT_MAX_FRAMES;
	if (followed) {
		claim(frame, outer, call, in_callback);
		frame->is_apart = is_apart;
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
static inline __attribute__((always_inline)) void close_top(bool by_jump, bool exits)
{
	const struct ft_frame *frame = thread.top;

	thread.in_callback = true;
	if (by_jump && frame->probe->cut)
		frame->probe->cut(frame, exits);
	else
		frame->probe->leave(frame);
	thread.in_callback = frame->in_callback;
	thread.top = frame->outer;
}

void (*ft_frame_return(struct ft_frame *frame))(void)
{
	void (*last)(void) = frame->probe->last;

	if (frame != thread.top)
		lost_track();
	close_top(false, false);
	return last;
}

void ft_frame_unwind(void)
{
	void (*last)(void);

	if (!thread.top)
		lost_track();
	thread.unwinding = thread.top;
	last = thread.top->probe->last;
	close_top(false, false);
	if (last)
		last();
}

/* The comparison wraps, so it holds too for a jump off a signal stack that lies higher. */
void ft_frames_jump(uintptr_t from, uintptr_t to)
{
	while (thread.top && (uintptr_t)thread.top->slot - from < to - from)
		close_top(true, to == UINTPTR_MAX);
	if (thread.top && thread.top->handler_stack - from < to - from)
		thread.top->handler_stack = 0;
}

static __attribute__((noinline)) void run_marked(void (*handler)(int, siginfo_t *, void *),
						 int number, siginfo_t *info, void *context)
{
	struct ft_frame *top = thread.top;
	uintptr_t before = top ? top->handler_stack : 0;
	bool in_callback = ft_set_in_callback(false);

	if (top)
		top->handler_stack = (uintptr_t)__builtin_frame_address(0);
	handler(number, info, context);
	if (top)
		top->handler_stack = before;
	thread.in_callback = in_callback;
}

void ft_frames_interrupt(void (*handler)(int, siginfo_t *, void *), int number, siginfo_t *info,
			 void *context)
{
	if (thread.top || thread.in_callback)
		run_marked(handler, number, info, context);
	else
		handler(number, info, context);
}

struct parked {
	struct ft_frame *first, *top;
	bool in_callback;
	struct ft_frame frames[];
};

static size_t size_up_to(const struct ft_frame *top)
{
	return (size_t)(top + 1 - thread.frames) * sizeof(*top);
}

size_t ft_frames_size(void)
{
	return thread.top ? sizeof(struct parked) + size_up_to(thread.top) : 0;
}

void ft_frames_park(void *memory)
{
	struct parked *parked = memory;

	parked->first = thread.frames;
	parked->top = thread.top;
	parked->in_callback = ft_set_in_callback(true);
	memcpy(parked->frames, thread.frames, size_up_to(thread.top));
	thread.top = NULL;
	thread.in_callback = false;
}

/* Each open call has left the address of its frame in rbx, so the frames cannot move. */
void ft_frames_resume(const void *memory)
{
	const struct parked *parked = memory;

	if (parked->first != thread.frames)
		ft_refuse(
			"a coroutine has moved to another thread inside a hooked function; hook a function that does not yield");
	ft_frames_jump(0, UINTPTR_MAX);
	thread.in_callback = true;
	memcpy(thread.frames, parked->frames, size_up_to(parked->top));
	thread.top = parked->top;
	thread.in_callback = parked->in_callback;
}

static long first_argument(long result)
{
	return result;
}

void ft_call_finish(struct ft_call *call, long result)
{
	static struct ft_probe finished = { .original = first_argument };

	call->arguments[0] = (uint64_t)result;
	call->probe = &finished;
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
