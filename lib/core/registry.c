// SPDX-License-Identifier: MIT
/* Creates and finds intervals, and holds the lock that guards the process's shared state. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/kernel/tree.h"
#include "core/modes/mode.h"
#include "core/modes/regions.h"
#include "core/report/profile.h"
#include "plans.h"
#include "registry.h"
#include "reload.h"

/*
 * The lock is its owner's address, so that taking it and naming the owner are one
 * step: a signal handler must know whether its own thread holds it. It is seldom
 * contended, and a waiter just naps.
 */
#define NAP_NS 50000
static struct ft_thread *_Atomic owner;

static atomic_bool started;
static struct fixed_time_interval *intervals;
static struct ft_tree *own_tree; /* for the intervals that are made in code */
static size_t interval_count;

static struct ft_policy *policy;
static char policy_path[PATH_MAX];
static size_t first_of_policy;
static _Atomic uint64_t next_refresh_ns;

/* Files are read under the lock, and a cancelled read must not leave it held. */
struct guard {
	int saved_errno, cancel_state;
};

static struct guard enter(void)
{
	struct guard guard = { .saved_errno = errno, .cancel_state = ft_os_defer_cancel() };

	ft_self.nest.busy++;
	while (!atomic_compare_exchange_strong(&owner, &(struct ft_thread *){ NULL }, &ft_self))
		ft_syscall(SYS_futex, &(uint32_t){ 0 }, FUTEX_WAIT_PRIVATE, 0,
			   &(struct timespec){ .tv_nsec = NAP_NS });
	return guard;
}

static int leave(struct guard guard, int result)
{
	owner = NULL;
	ft_self.nest.busy--;
	ft_os_allow_cancel(guard.cancel_state);
	errno = guard.saved_errno;
	return result;
}

void ft_registry_let_go(void)
{
	if (owner == &ft_self)
		owner = NULL;
}

static struct guard fork_guard;

static void before_fork(void)
{
	fork_guard = enter();
}

static void after_fork_in_parent(void)
{
	leave(fork_guard, 0);
}

static void after_fork_in_child(void)
{
	if (started) {
		ft_status_fork();
		ft_thread_fork();
	}
	leave(fork_guard, 0);
}

/* Here, because pthread_atfork() allocates and the first lookup may come from a hook. */
static void __attribute__((constructor)) watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static int start_locked(void)
{
	int error;

	if (started)
		return 0;
	if (!intervals)
		intervals = ft_os_map(FT_MAX_INTERVALS * sizeof(*intervals), MAP_PRIVATE);
	if (!own_tree)
		own_tree = ft_tree_join(NULL);
	error = intervals && own_tree ? ft_clock_init() : -ENOMEM;
	if (!error)
		error = ft_status_init();
	if (!error)
		error = ft_profile_init();
	if (!error)
		error = ft_thread_init();
	if (error)
		return error;
	ft_pad_init();
	started = true;
	return 0;
}

int ft_registry_start(void)
{
	struct guard guard;

	if (started)
		return 0;
	guard = enter();
	return leave(guard, start_locked());
}

static struct fixed_time_interval *find(const char *name)
{
	for (size_t i = 0; i < interval_count; i++)
		if (!strcmp(intervals[i].name, name))
			return &intervals[i];
	return NULL;
}

struct fixed_time_interval *ft_registry_interval(size_t index)
{
	return &intervals[index];
}

/* Fills in a free interval, which counts only once it is published. It has no plan yet. */
static struct fixed_time_interval *draft(size_t index, const char *name, struct ft_tree *tree)
{
	struct fixed_time_interval *interval = &intervals[index];

	snprintf(interval->name, sizeof(interval->name), "%s", name);
	interval->index = (uint16_t)index;
	interval->section = 0;
	interval->shared = ft_tree_slot(tree, name);
	return interval;
}

static void publish(size_t count, const struct ft_tree *tree)
{
	for (; count; count--) {
		ft_status_add(&intervals[interval_count], tree);
		ft_status->interval_count = ++interval_count;
	}
}

/* Whether this thread could protect the interval. */
static int check(const struct ft_plan *plan)
{
	int error = ft_thread_connect(&ft_self);

	ft_for_each_mode(mode, plan, check)
		error = error ?: mode->check(&ft_self, plan);
	return error;
}

/* Every call asks, and this clock does not read the hardware. */
static uint64_t coarse_now_ns(void)
{
	return ft_clock_ns(CLOCK_MONOTONIC_COARSE);
}

/* The path is made absolute because a reload may come after a chdir(). */
static int adopt(struct ft_policy *loaded, const char *path, struct ft_tree *tree)
{
	size_t used = 0;

	for (size_t i = 0; i < loaded->section_count; i++) {
		const struct ft_section *section = &loaded->sections[i];

		if (find(section->name))
			return ft_fail(
				EEXIST,
				"%s:%u: the program has created an interval \"%s\" too; rename one",
				path, section->line, section->name);
	}

	if (*path != '/' && getcwd(policy_path, sizeof(policy_path)))
		used = strlen(policy_path);
	snprintf(policy_path + used, sizeof(policy_path) - used, "%s%s", used ? "/" : "", path);
	/* A profile must leave the rungs of a running service alone. */
	tree = ft_profile ? own_tree : tree ?: ft_tree_join(policy_path);
	if (!tree)
		return -ENOMEM;
	for (size_t i = 0; i < loaded->section_count; i++) {
		const struct ft_section *section = &loaded->sections[i];
		struct fixed_time_interval *interval =
			draft(interval_count + i, section->name, tree);

		interval->section = (uint16_t)(i + 1);
		if (ft_plan_set(interval, section->value, section->text[FT_KEY_KEY_BUDGETS]))
			return -ENOMEM;
	}
	memcpy(ft_status->policy, policy_path, sizeof(policy_path));
	first_of_policy = interval_count;
	publish(loaded->section_count, tree);
	next_refresh_ns = coarse_now_ns() + FT_NS_PER_S;
	policy = loaded;
	return 0;
}

static int load_policy(void)
{
	const char *path = secure_getenv("FIXEDTIME_POLICY");
	struct ft_policy *loaded = NULL;
	int error;

	if (policy)
		return 0;
	if (!path || !*path)
		path = FT_SYSTEM_POLICY;
	error = ft_policy_read(path, 0, false, &loaded);
	if (!loaded)
		return error;
	error = adopt(loaded, path, NULL);
	if (error)
		ft_policy_free(loaded);
	return error;
}

int ft_registry_adopt(struct ft_policy *loaded, const char *path, struct ft_tree *tree)
{
	struct guard guard = enter();

	return leave(guard, policy ? 0 : adopt(loaded, path, tree));
}

void ft_registry_refresh(void)
{
	uint64_t now_ns = coarse_now_ns();
	uint64_t due_ns = atomic_load_explicit(&next_refresh_ns, memory_order_relaxed);
	struct guard guard;

	if (now_ns < due_ns || owner == &ft_self ||
	    !atomic_compare_exchange_strong(&next_refresh_ns, &due_ns, now_ns + FT_NS_PER_S))
		return;
	guard = enter();
	ft_reload(policy_path, policy, &intervals[first_of_policy]);
	leave(guard, 0);
}

int ft_policy_hooks(const struct ft_hook **hooks, size_t *count, const char **path)
{
	struct guard guard = enter();
	int error = start_locked();

	if (!error)
		error = load_policy();
	if (policy) {
		*hooks = policy->hooks;
		*count = policy->hook_count;
		*path = policy_path;
	}
	return leave(guard, error);
}

static int lookup_locked(const char *name, struct fixed_time_interval **out)
{
	int error = start_locked();

	if (!error && !find(name))
		error = load_policy();
	if (error)
		return error;
	if (!find(name))
		return ft_fail(ENOENT, "%s has no section [%.200s]; add one with a budget",
			       policy_path, name);
	if (find(name)->section && !find(name)->plan->profiles)
		error = ft_policy_check_budgets(policy, policy_path);
	if (!error)
		error = check(find(name)->plan);
	if (!error)
		*out = find(name);
	return error;
}

int fixed_time_lookup(const char *name, struct fixed_time_interval **out)
{
	struct guard guard;

	if (!name || !out)
		return ft_fail(EINVAL, "fixed_time_lookup: an argument is NULL");
	*out = NULL;
	guard = enter();
	return leave(guard, lookup_locked(name, out));
}

static int create_locked(const char *name, const uint64_t *value, struct fixed_time_interval **out)
{
	struct fixed_time_interval *interval;
	int error = start_locked();

	if (error)
		return error;
	if (find(name))
		return ft_fail(EEXIST,
			       "an interval \"%s\" exists; look it up or choose another name",
			       name);
	if (interval_count - (policy ? policy->section_count : 0) ==
	    FT_MAX_INTERVALS - FT_MAX_SECTIONS)
		return ft_fail(ENOSPC,
			       "%d intervals have been created, which is the limit; reuse them",
			       FT_MAX_INTERVALS - FT_MAX_SECTIONS);
	interval = draft(interval_count, name, own_tree);
	error = ft_plan_set(interval, value, NULL) ?: check(interval->plan);
	if (error)
		return error;
	publish(1, own_tree);
	*out = interval;
	return 0;
}

int fixed_time_create(const char *name, const struct fixed_time_options *options,
		      struct fixed_time_interval **out)
{
	uint64_t value[FT_KEY_COUNT];
	struct guard guard;

	if (!name || !options || !out)
		return ft_fail(EINVAL, "fixed_time_create: an argument is NULL");
	*out = NULL;
	if (ft_name_check(name) || ft_options_read(options, value))
		return ft_fail(EINVAL, "fixed_time_create: %s", fixed_time_error());
	guard = enter();
	return leave(guard, create_locked(name, value, out));
}

static int declare(struct fixed_time_interval *interval, struct ft_region region)
{
	struct guard guard;

	if (!interval)
		return ft_fail(EINVAL, "fixed_time_declare: the interval is NULL");
	guard = enter();
	return leave(guard, ft_regions_add(interval, region) ?: ft_plan_renew(interval));
}

int fixed_time_declare(struct fixed_time_interval *interval, const void *address, size_t size)
{
	return declare(interval, (struct ft_region){ address, size, false });
}

int fixed_time_declare_writable(struct fixed_time_interval *interval, void *address, size_t size)
{
	return declare(interval, (struct ft_region){ address, size, true });
}

void ft_status_hook(const char *section, const char *target, enum ft_hook_state state,
		    const char *build_id)
{
	if (ft_registry_start())
		return;
	ft_hook_table_note(&ft_status->hooks, section, target, state, build_id);
	if (ft_profile)
		ft_hook_table_note(&ft_profile->hooks, section, target, state, build_id);
}
