/* SPDX-License-Identifier: GPL-2.0 */
/* The security domain: the unit that owns traces in a core, cache colours and quotas. */
#ifndef FT_DOMAIN_H
#define FT_DOMAIN_H

#include <linux/uidgid.h>

struct task_struct;

/**
 * struct ft_domain - tasks that are not protected from each other
 * @user: the real user ID. In a user namespace that an unprivileged user made, that user.
 * @cgroup: the ID of the cgroup at domain_cgroup_depth, or 0 if that setting is 0
 */
struct ft_domain {
	kuid_t user;
	u64 cgroup;
};

/* Any context. The caller keeps @task alive. */
struct ft_domain ft_domain_of(const struct task_struct *task);

static inline bool ft_domain_equal(struct ft_domain a, struct ft_domain b)
{
	return uid_eq(a.user, b.user) && a.cgroup == b.cgroup;
}

#endif
