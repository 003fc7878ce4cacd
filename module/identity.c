// SPDX-License-Identifier: GPL-2.0
/* Notices a task that changes its user or its cgroup while it runs, as a server's worker does. */
#include <linux/cgroup.h>
#include <linux/kprobes.h>
#include <trace/events/cgroup.h>

#include "fixedtime.h"
#include "hook.h"
#include "taint.h"

/* The call never sleeps, so only tasks that are preempted in its few lines can use these up. */
#define FT_CHANGES_AT_ONCE 1024

static bool ft_credentials_hooked;

/* On return, since a task that is preempted before the change comes back as its old self. */
static int ft_identity_on_credentials(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	ft_taint_readmit();
	return 0;
}

static struct kretprobe ft_credentials_probe = {
	.kp.symbol_name = "commit_creds",
	.handler = ft_identity_on_credentials,
	.maxactive = FT_CHANGES_AT_ONCE,
};

#ifdef CONFIG_CGROUPS
/* A task that another moves is judged at its next switch. */
static void ft_identity_on_cgroup(void *data, struct cgroup *cgroup, const char *path,
				  struct task_struct *task, bool whole_process)
{
	ft_taint_readmit();
}

static struct ft_tracepoint ft_cgroup_hook = {
	"cgroup_attach_task", FT_CHECKED(cgroup_attach_task, ft_identity_on_cgroup)
};
#else
static struct ft_tracepoint ft_cgroup_hook = { "cgroup_attach_task", NULL, true };
#endif

static int ft_identity_init(void)
{
	ft_credentials_hooked = ft_hook_kretprobe(&ft_credentials_probe);
	ft_hook_tracepoint(&ft_cgroup_hook);
	return 0;
}

static void ft_identity_exit(void)
{
	ft_unhook_tracepoints(&ft_cgroup_hook, 1);
	if (ft_credentials_hooked)
		unregister_kretprobe(&ft_credentials_probe);
}

const struct ft_subsystem ft_identity_subsystem = {
	.init = ft_identity_init,
	.exit = ft_identity_exit,
};
