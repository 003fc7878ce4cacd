// SPDX-License-Identifier: MIT
/* Keeps the page that "fixedtime status" reads. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "status.h"

struct ft_status *ft_status;
static struct ft_fd status_fd;

/* "status" reads /proc/PID/mem, unless Yama keeps the owner out of that. */
static bool needs_descriptor(void)
{
	static char scope[4];

	if (!scope[0] &&
	    !ft_os_read_line("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope)))
		scope[0] = '0';
	return scope[0] != '0';
}

/* Counting must not stand in the way of protecting: without a memfd, only "status" is blind. */
static struct ft_status *map_page(void)
{
	void *page = MAP_FAILED;
	struct rlimit file_size;
	int fd = -1;

	/* Past the limit, ftruncate() would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur >= sizeof(*ft_status))
		fd = memfd_create("fixedtime-status", MFD_CLOEXEC);
	if (fd >= 0 && !ftruncate(fd, sizeof(*ft_status)))
		page = mmap(NULL, sizeof(*ft_status), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page != MAP_FAILED && needs_descriptor())
		ft_fd_adopt(&status_fd, fd);
	else if (fd >= 0)
		close(fd);
	return page != MAP_FAILED ? page : ft_os_map(sizeof(*ft_status), MAP_PRIVATE);
}

int ft_status_init(void)
{
	if (!ft_status)
		ft_status = map_page();
	if (!ft_status)
		return -ENOMEM;
	ft_status->magic = FT_STATUS_MAGIC;
	return 0;
}

void ft_status_fork(void)
{
	struct ft_status *parent = ft_status, *child;
	struct ft_fd parent_fd = status_fd;
	size_t hooks;

	status_fd.number = 0;
	child = map_page();
	ft_fd_close(&parent_fd);
	if (!child)
		return; /* the child's calls then count as the parent's */

	memcpy(child, parent, offsetof(struct ft_status, intervals));
	for (size_t i = 0; i < child->interval_count && i < FT_MAX_INTERVALS; i++) {
		memcpy(child->intervals[i].name, parent->intervals[i].name, FT_NAME_SIZE);
		child->intervals[i].budget_ns = parent->intervals[i].budget_ns;
		child->intervals[i].rule = parent->intervals[i].rule;
		child->intervals[i].slot = parent->intervals[i].slot;
	}
	child->policy_hash = parent->policy_hash;
	child->tree_id = parent->tree_id;
	hooks = parent->hooks.count < FT_MAX_HOOKS ? parent->hooks.count : FT_MAX_HOOKS;
	memcpy(child->hooks.records, parent->hooks.records, hooks * sizeof(struct ft_hook_record));
	child->hooks.count = hooks;
	ft_status = child;
	munmap(parent, sizeof(*parent));
}

void ft_status_add(const struct fixed_time_interval *interval, const struct ft_tree *tree)
{
	struct ft_status_interval *counters = ft_counters_of(interval);
	const struct ft_plan *plan = interval->plan;

	memcpy(counters->name, interval->name, sizeof(interval->name));
	counters->budget_ns = plan->budget_ns;
	counters->rule = ft_credit_rule(
		plan, plan->budget_ns > FT_SHORT_BUDGET_NS && !plan->spares_kernel, false);
	counters->slot = tree->id < 0 ? FT_TREE_SLOTS : (uint64_t)(interval->shared - tree->slots);
	if (tree->id < 0)
		return;
	ft_status->policy_hash = tree->policy_hash;
	ft_status->tree_id = tree->id;
}

/* Nothing in the copy is trusted: any user's process may have written it. */
void ft_status_refresh(struct ft_status *copy)
{
	struct ft_tree *tree = ft_tree_visit((int)copy->tree_id, copy->policy_hash);

	for (size_t i = 0; i < MIN(copy->interval_count, FT_MAX_INTERVALS); i++) {
		struct ft_status_interval *each = &copy->intervals[i];
		union ft_rungs rungs;
		unsigned int highest = 0;

		if (tree && each->slot < FT_TREE_SLOTS) {
			each->rungs = tree->slots[each->slot].rise.rungs;
			each->raises = tree->slots[each->slot].rise.raises;
		}
		rungs = ft_rungs_at((union ft_rungs){ each->rungs }, each->budget_ns,
				    ft_clock_monotonic());
		for (int size = 0; size < FT_SIZE_CLASSES; size++)
			highest = MAX(highest, MIN(rungs.of_size[size], FT_TOP_RUNG));
		each->budget_now_ns = ft_saturate((unsigned __int128)each->budget_ns << highest);
	}
	if (tree)
		ft_tree_leave(tree);
}

uint64_t ft_status_calls(size_t index)
{
	uint64_t calls = 0;

	for (int shard = 0; shard < FT_STATUS_SHARDS; shard++)
		calls += ft_status->calls[shard][index];
	return calls;
}

void ft_hook_table_note(struct ft_hook_table *table, const char *section, const char *target,
			enum ft_hook_state state, const char *build_id)
{
	struct ft_hook_record *record;
	size_t slot = 0, count = table->count;

	while (slot < count && slot < FT_MAX_HOOKS &&
	       strncmp(table->records[slot].target, target, sizeof(record->target) - 1) != 0)
		slot++;
	if (slot == count)
		slot = table->count++;
	if (slot >= FT_MAX_HOOKS)
		return;
	record = &table->records[slot];
	snprintf(record->section, sizeof(record->section), "%s", section);
	snprintf(record->target, sizeof(record->target), "%s", target);
	snprintf(record->build_id, sizeof(record->build_id), "%s", build_id ? build_id : "");
	record->state = state;
}
