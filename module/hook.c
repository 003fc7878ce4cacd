// SPDX-License-Identifier: GPL-2.0
/* Binds tracepoints and kprobes by name, and remembers those that are missing. */
#include <linux/kprobes.h>
#include <linux/string.h>
#include <linux/tracepoint.h>

#include "fixedtime.h"
#include "hook.h"

u64 ft_features __read_mostly;

static char *without[16];
module_param_array(without, charp, NULL, 0444);
MODULE_PARM_DESC(without, "Hook points to treat as missing");

/* Names, separated by spaces. Written only during init. */
#define FT_MISSING_SIZE 512
static char ft_hooks_missing[FT_MISSING_SIZE];

bool ft_hook_allowed(const char *name)
{
	return match_string((const char *const *)without, ARRAY_SIZE(without), name) < 0;
}

void ft_hook_missing(const char *name)
{
	pr_notice("cannot use %s; the feature that needs it is off\n", name);
	if (ft_hooks_missing[0])
		strlcat(ft_hooks_missing, " ", sizeof(ft_hooks_missing));
	strlcat(ft_hooks_missing, name, sizeof(ft_hooks_missing));
}

static void ft_hook_match(struct tracepoint *tracepoint, void *data)
{
	struct ft_tracepoint *hook = data;

	if (!strcmp(tracepoint->name, hook->name))
		hook->bound = tracepoint;
}

bool ft_hook_tracepoint(struct ft_tracepoint *hook)
{
	for_each_kernel_tracepoint(ft_hook_match, hook);
	if (!hook->bound && hook->optional)
		return true;
	if (hook->bound && ft_hook_allowed(hook->name) &&
	    !tracepoint_probe_register(hook->bound, hook->probe, NULL))
		return true;
	hook->bound = NULL;
	ft_hook_missing(hook->name);
	return false;
}

void ft_unhook_tracepoints(struct ft_tracepoint *hooks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (hooks[i].bound)
			tracepoint_probe_unregister(hooks[i].bound, hooks[i].probe, NULL);
	tracepoint_synchronize_unregister();
}

bool ft_hook_kprobe(struct kprobe *probe)
{
	if (ft_hook_allowed(probe->symbol_name) && !register_kprobe(probe))
		return true;
	ft_hook_missing(probe->symbol_name);
	return false;
}

bool ft_hook_kretprobe(struct kretprobe *probe)
{
	if (ft_hook_allowed(probe->kp.symbol_name) && !register_kretprobe(probe))
		return true;
	ft_hook_missing(probe->kp.symbol_name);
	return false;
}

/*
 * kernel.ftrace_enabled=0 silences every kprobe at the start of a function, and
 * debugfs can disarm them all. Neither tells a probe's owner. This probe, at the
 * start of a function of ours, falls silent with the others.
 */
static atomic_t ft_canary_calls;
static bool ft_canary_hooked;

static noinline void ft_hook_canary(void)
{
	barrier();
}

static int ft_hook_on_canary(struct kprobe *probe, struct pt_regs *regs)
{
	atomic_inc(&ft_canary_calls);
	return 0;
}

static struct kprobe ft_canary_probe = { .pre_handler = ft_hook_on_canary };

bool ft_hook_kprobes_fire(void)
{
	int before = atomic_read(&ft_canary_calls);

	ft_hook_canary();
	return atomic_read(&ft_canary_calls) != before;
}

static int ft_hook_init(void)
{
	ft_canary_probe.addr = (kprobe_opcode_t *)ft_hook_canary;
	ft_canary_hooked = !register_kprobe(&ft_canary_probe);
	return 0;
}

static void ft_hook_exit(void)
{
	if (ft_canary_hooked)
		unregister_kprobe(&ft_canary_probe);
}

static void ft_hook_status(struct ft_report *report)
{
	char names[FT_MISSING_SIZE];

	strscpy(names, ft_hooks_missing, sizeof(names));
	if (!ft_hook_kprobes_fire())
		strlcat(names, names[0] ? " kprobes" : "kprobes", sizeof(names));
	ft_report_text(report, "missing_hooks", names);
}

const struct ft_subsystem ft_hook_subsystem = {
	.init = ft_hook_init,
	.exit = ft_hook_exit,
	.status = ft_hook_status,
};
