// SPDX-License-Identifier: GPL-2.0
/* Binds tracepoints and kprobes by name, and remembers those that are missing. */
#include <linux/kprobes.h>
#include <linux/string.h>
#include <linux/tracepoint.h>

#include "fixedtime.h"
#include "hook.h"

static char *without[16];
module_param_array(without, charp, NULL, 0444);
MODULE_PARM_DESC(without, "Hook points to treat as missing");

/* Names, separated by spaces. Written only during init. */
static char ft_hooks_missing[512];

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

static void ft_hook_status(struct ft_report *report)
{
	ft_report_text(report, "missing_hooks", ft_hooks_missing);
}

const struct ft_subsystem ft_hook_subsystem = { .status = ft_hook_status };
