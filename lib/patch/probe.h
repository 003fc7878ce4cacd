/* SPDX-License-Identifier: MIT */
/* Probes: callbacks around every call of a function whose signature is unknown. */
#ifndef FIXEDTIME_PROBE_H
#define FIXEDTIME_PROBE_H

/* Offsets that thunk.S relies on; frames.c asserts them. */
#define FT_PROBE_ORIGINAL 0
#define FT_FRAME_RETURN 0
#define FT_FRAME_RBX 8
#define FT_FRAME_ORIGINAL 16

#define FT_VECTORS_SSE 0
#define FT_VECTORS_AVX 1
#define FT_VECTORS_AVX512 2

#ifndef __ASSEMBLER__

#include "relocate.h"

#include <signal.h>

/* Calls nested deeper than this on one thread run with no callbacks. */
#ifndef FT_MAX_FRAMES
#define FT_MAX_FRAMES 48
#endif

/* The stack as the thunk lays it out on entry. Changes to the registers reach the function. */
struct ft_call {
	uint64_t arguments[6];
	uint64_t rax, r10, r11, rbx, rbp;
	struct ft_probe *probe;
	uint64_t return_address;
	uint64_t stack_arguments[];
};

/* One open call. It lives in the thread's own storage, since the stack must not move. */
struct ft_frame {
	uint64_t return_address;
	uint64_t rbx; /* the caller's: during the call, rbx points here */
	const void *original;
	const struct ft_probe *probe;
	const uint64_t *slot; /* where on the stack the return address was */
	struct ft_frame *outer;
	uintptr_t handler_stack; /* where a signal handler runs on top of this call; or 0 */
	bool in_callback; /* whether the call was made from one */
	bool is_apart; /* @outer is no caller of it, but was interrupted, or is on another stack */
	uint64_t cookie; /* the callbacks' own; zero at first */
};

/*
 * Embed this in a larger structure to carry data. The callbacks may use any
 * register, but must leave errno and the x87 stack as they found them.
 */
struct ft_probe {
	const void *original; /* set by ft_probe_place(): runs the function unprobed */

	/*
	 * Returns whether to follow the call to its end. A tail call from one
	 * followed function to another is part of the first and is not seen.
	 */
	bool (*enter)(struct ft_frame *frame, struct ft_call *call);

	/*
	 * Runs however a followed call ends. A probe without it is a
	 * watch: it sees every entry, gets no frame, and follows nothing.
	 */
	void (*leave)(const struct ft_frame *frame);

	/*
	 * Optional: runs in leave's place when a jump ends the call. From a signal
	 * handler, that jump may come at any point of enter or leave. An exit is a jump too.
	 */
	void (*cut)(const struct ft_frame *frame, bool exits);

	/*
	 * Optional: runs after leave, as the last thing before the caller's own code.
	 * It must keep every register.
	 */
	void (*last)(void);

	/* Set it if callbacks may call the function: those calls then go unseen. */
	bool used_by_callbacks;

	/*
	 * Optional: assembly that runs in the thunk's place, with the probe pushed
	 * above the return address, and jumps to ft_thunk_enter for the calls it wants.
	 */
	const void *gate;

	uint8_t *stub; /* zero at first; reused if the probe is placed again */
};

/* The integer or pointer argument @n, counted from 1. */
static inline uint64_t ft_call_argument(const struct ft_call *call, unsigned int n)
{
	return n <= 6 ? call->arguments[n - 1] : call->stack_arguments[n - 7];
}

/* For a watch that has done the function's work itself: the caller gets @result instead. */
void ft_call_finish(struct ft_call *call, long result);

/*
 * Patches @function, which no thread may be running. Returns NULL, or why it
 * was left alone. Callers serialise, as the dynamic loader's lock does.
 */
const char *ft_probe_place(struct ft_probe *probe, const struct ft_function *function);

/* Marks set-up code, whose own calls must go unseen like a callback's. Returns the old mark. */
bool ft_set_in_callback(bool in_callback);

/* Whoever links the probes defines this: it reports the message and ends the process. */
void ft_refuse(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* How many bytes this thread's open calls take when parked; 0 if it has none. */
size_t ft_frames_size(void);

/* Moves them out of the thread for a coroutine switch, and back into the same thread. */
void ft_frames_park(void *memory);
void ft_frames_resume(const void *memory);

/* Runs a signal handler, so that its calls are apart from those that it interrupts. */
void ft_frames_interrupt(void (*handler)(int, siginfo_t *, void *), int number, siginfo_t *info,
			 void *context);

/* Between patch.c, thunk.S, frames.c and escapes.c. */
extern uint8_t ft_thunk_vectors;
extern const char ft_thunk_enter[], ft_thunk_return[];
void ft_frames_init(void); /* on the first thread */
struct ft_frame *ft_frame_open(struct ft_call *call);
void (*ft_frame_return(struct ft_frame *frame))(void); /* returns the probe's last, or NULL */

/* Ends the innermost call, which an unwinder is passing through. */
void ft_frame_unwind(void);

/* Ends the calls that a jump leaves when it moves the stack pointer @from one place @to another. */
void ft_frames_jump(uintptr_t from, uintptr_t to);

#endif
#endif
