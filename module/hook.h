/* SPDX-License-Identifier: GPL-2.0 */
/* Hook points that a kernel may lack. A missing one costs a feature, never the load. */
#ifndef FT_HOOK_H
#define FT_HOOK_H

#include <linux/stringify.h>
#include <linux/types.h>

struct kprobe;
struct kretprobe;

struct ft_tracepoint {
	const char *name;
	void *probe;
	bool optional; /* a kernel that lacks it also lacks the event */
	struct tracepoint *bound;
};

/*
 * For a tracepoint whose header is included. The compiler checks the probe's
 * prototype: with kCFI, a call through a wrong one panics.
 */
#define FT_CHECKED(event, probe) \
	__builtin_choose_expr(1, probe, check_trace_callback_type_##event(probe))

/* For init functions only. On failure they log the name, and status lists it. */
bool ft_hook_tracepoint(struct ft_tracepoint *hook);
bool ft_hook_kprobe(struct kprobe *probe);
bool ft_hook_kretprobe(struct kretprobe *probe);
void ft_hook_missing(const char *name);

/* Whether kprobes work at this moment. Root can switch them off and on again. */
bool ft_hook_kprobes_fire(void);

/* False if the administrator has turned the hook point off. */
bool ft_hook_allowed(const char *name);

/* Skips those that are not bound, and returns once no probe is running. */
void ft_unhook_tracepoints(struct ft_tracepoint *hooks, size_t count);

#endif
