// SPDX-License-Identifier: GPL-2.0
/* Says which security domain a task is in. */
#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/user_namespace.h>

#include "domain.h"
#include "fixedtime.h"

static unsigned int domain_cgroup_depth;
FT_SETTING(domain_cgroup_depth, 0, IS_ENABLED(CONFIG_CGROUPS) ? 16 : 0,
	   "Cgroups down to this depth are separate domains; 2 parts systemd's services");

/*
 * Root gave out the IDs of a namespace that root made, so they count as any
 * others do. Those that a user maps buy no more colours or quota.
 */
static kuid_t ft_domain_user(const struct cred *cred)
{
	kuid_t user = cred->uid;

	for (const struct user_namespace *ns = cred->user_ns; ns->parent; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			user = ns->owner;
	return user;
}

static u64 ft_domain_cgroup(const struct task_struct *task)
{
#ifdef CONFIG_CGROUPS
	int depth = READ_ONCE(domain_cgroup_depth);
	struct cgroup *cgroup = rcu_dereference_sched(task->cgroups)->dfl_cgrp;

	if (depth)
		return cgroup_id(cgroup_ancestor(cgroup, min(depth, cgroup->level)));
#endif
	return 0;
}

/*
 * Credentials, css_sets and cgroups are all freed after an RCU grace period.
 * Credentials hold their namespace, and a namespace or a cgroup its parent.
 */
struct ft_domain ft_domain_of(const struct task_struct *task)
{
	struct ft_domain domain;

	rcu_read_lock_sched();
	domain.user = ft_domain_user(rcu_dereference_sched(task->real_cred));
	domain.cgroup = ft_domain_cgroup(task);
	rcu_read_unlock_sched();
	return domain;
}

const struct ft_subsystem ft_domain_subsystem = {
	.settings = (const struct ft_setting *const[]){ &domain_cgroup_depth_setting, NULL },
};
