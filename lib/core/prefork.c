// SPDX-License-Identifier: MIT
/* Carries a policy from a server's master process to its workers. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/kernel/tree.h"
#include "core/report/profile.h"
#include "prefork.h"
#include "registry.h"

struct ft_prefork {
	char path[PATH_MAX];
	struct ft_policy *policy;
	bool running; /* the master has this policy already, from the preload helper */
	struct ft_tree *tree; /* the master joins it, so that it outlasts the workers */
};

/* A process has one policy, and a profile knows a section only by its place in that. */
static int check_same_file(const struct ft_prefork *prefork)
{
	const struct ft_hook *hooks;
	const char *running;
	struct stat file;
	size_t count;
	int error = ft_policy_hooks(&hooks, &count, &running);

	if (error || (!stat(running, &file) && file.st_dev == prefork->policy->file.st_dev &&
		      file.st_ino == prefork->policy->file.st_ino))
		return error;
	return ft_fail(EEXIST, "%s: this process runs under %s already; use one file for both",
		       prefork->path, running);
}

int ft_prefork_read(const char *path, struct ft_prefork **out)
{
	struct ft_prefork *prefork;
	int error = ft_registry_start();

	if (error)
		return error;
	prefork = ft_os_map(sizeof(*prefork), MAP_PRIVATE);
	if (!prefork)
		return -ENOMEM;
	snprintf(prefork->path, sizeof(prefork->path), "%s", path);
	prefork->running = ft_profile || ft_status->policy[0];
	error = ft_policy_read(path, 0, !ft_profile, &prefork->policy);
	if (!error && prefork->running)
		error = check_same_file(prefork);
	else if (!error && !(prefork->tree = ft_tree_join(path)))
		error = -ENOMEM;
	if (error)
		ft_prefork_free(prefork);
	else
		*out = prefork;
	return error;
}

void ft_prefork_free(struct ft_prefork *prefork)
{
	if (prefork->policy)
		ft_policy_free(prefork->policy);
	if (prefork->tree)
		ft_tree_leave(prefork->tree);
	munmap(prefork, sizeof(*prefork));
}

int ft_prefork_check(const struct ft_prefork *prefork, const char *name)
{
	const struct ft_section *section = ft_policy_find(prefork->policy, name);
	struct fixed_time_interval *interval;
	int error;

	if (!section)
		return ft_fail(ENOENT, "%s has no section [%.200s]; add one with a budget",
			       prefork->path, name);
	error = ft_ticket_check(name, section->value);
	if (error || !prefork->running)
		return error;
	if (section->key_line[FT_KEY_HOOK] || section->key_line[FT_KEY_PRESET])
		return ft_fail(
			EINVAL,
			"%s:%u: [%s] has a hook, which would pad the same work again; use a section with only a budget",
			prefork->path, section->line, name);
	error = fixed_time_lookup(name, &interval);
	return error == -ENOENT ? ft_fail(ENOENT, "%s:%u: [%s] is new, which needs a restart",
					  prefork->path, section->line, name)
				: error;
}

int ft_prefork_lookup(struct ft_prefork *prefork, const char *name,
		      struct fixed_time_interval **out, bool *takes_length)
{
	*takes_length =
		!ft_profile || ft_policy_find(prefork->policy, name)->key_line[FT_KEY_PER_UNIT];
	return ft_registry_adopt(prefork->policy, prefork->path, prefork->tree)
		       ?: fixed_time_lookup(name, out);
}
