// SPDX-License-Identifier: MIT
/* The calls that are open on a thread, for runtimes that report their own: Python and Java. */
#include "trace.h"

#define MAX_OPEN 256

static __thread __attribute__((tls_model("initial-exec"))) struct {
	uint32_t depth;
	struct open_call {
		const void *key;
		struct trace_function *function;
		uint64_t start_ns;
		uint32_t nested; /* open calls inside it that have its key */
	} calls[MAX_OPEN];
} thread;

void ft_calls_enter(struct trace_function *function, const void *key)
{
	for (uint32_t i = 0; i < thread.depth; i++) {
		if (thread.calls[i].function == function) {
			thread.calls[i].nested += thread.calls[i].key == key;
			return;
		}
	}
	if (thread.depth == MAX_OPEN)
		return;
	thread.calls[thread.depth++] = (struct open_call){ key, function, ft_trace_now_ns(), 0 };
}

/* Calls above the key's own belong to a greenlet that was switched away, and are dropped. */
void ft_calls_leave(const struct trace *trace, const void *key, bool raised)
{
	for (uint32_t i = thread.depth; i--;) {
		struct open_call *call = &thread.calls[i];

		if (call->key != key)
			continue;
		if (call->nested) {
			call->nested--;
			return;
		}
		ft_trace_count(trace, call->function, call->start_ns, i ? call[-1].function : NULL,
			       i);
		if (raised)
			call->function->raises++;
		thread.depth = i;
		return;
	}
}

void ft_calls_mark(void (*mark)(struct trace_function *))
{
	for (uint32_t i = 0; i < thread.depth; i++)
		mark(thread.calls[i].function);
}
