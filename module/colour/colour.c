// SPDX-License-Identifier: GPL-2.0
/* Page colouring as users meet it: reserving, releasing, the ioctls and the status. */
#include <linux/module.h>
#include <net/netlink.h>

#include "colour.h"
#include "geometry.h"
#include "hook.h"
#include "thread.h"

/* With half of fewer reserved, order-3 allocations, which must not fail, would find no room. */
#define FT_MIN_COLOURS 16
/* Sliced caches hash the address bits above these. */
#define FT_DEFAULT_MAX_COLOURS 32

module_param_named(colour_count, ft_colour_total, uint, 0444);
MODULE_PARM_DESC(colour_count, "Cache colours in all, a power of two; 0 asks the CPU");

static unsigned int reserve_colours;
module_param(reserve_colours, uint, 0444);
MODULE_PARM_DESC(reserve_colours, "Cache colours withheld from the system");

/*
 * Serialises reserving, releasing and users' requests, and is taken before
 * ft_colour_lock. The watch needs only that one, so however many users ask, it
 * waits for one of them at most; and releasing can wait for the watch.
 */
static DEFINE_MUTEX(ft_request_lock);

static void ft_colour_release(void)
{
	if (!ft_colour_reserved)
		return;
	ft_fault_stop();
	/* A return handler may yet run, for a call that sleeps. It lends nothing after this. */
	ft_space_miss_all("the colours were released");
	synchronize_rcu();
	ft_watch_stop();
	mutex_lock(&ft_colour_lock);
	ft_space_reap(true);
	ft_owner_forget_all();
	mutex_unlock(&ft_colour_lock);
	ft_memory_stop();
	ft_pool_destroy();
	WRITE_ONCE(ft_colour_reserved, 0);
}

static int ft_colour_reserve(unsigned int count)
{
	int error = -ENOMEM;

	WRITE_ONCE(ft_colour_reserved, count);
	if (!ft_gather_can_spare(totalram_pages() / ft_colour_total * count))
		goto forget;
	error = ft_pool_create();
	if (error)
		goto forget;
	error = ft_memory_start();
	if (error)
		goto destroy;
	error = ft_empty_all() ?: ft_fault_start();
	if (error)
		goto stop;
	error = ft_watch_start();
	if (!error)
		return 0;

	ft_fault_stop();
stop:
	ft_memory_stop();
destroy:
	ft_pool_destroy();
forget:
	WRITE_ONCE(ft_colour_reserved, 0);
	return error;
}

static int ft_colour_change(unsigned int count, struct netlink_ext_ack *extack)
{
	unsigned int before = ft_colour_reserved;
	bool in_use;
	int error;

	mutex_lock(&ft_colour_lock);
	ft_space_reap(false);
	ft_owner_reap(true);
	in_use = ft_owner_any();
	mutex_unlock(&ft_colour_lock);
	if (in_use) {
		NL_SET_ERR_MSG(extack, "the colours are in use; stop the coloured processes first");
		return -EBUSY;
	}
	ft_colour_release();
	error = count ? ft_colour_reserve(count) : 0;
	if (error == -ENOMEM)
		NL_SET_ERR_MSG(extack, "too little memory is free; free some, or reserve fewer");
	if (error && before && ft_colour_reserve(before))
		pr_notice("the %u colours that were reserved could not be taken back\n", before);
	return error;
}

static int ft_colour_apply(unsigned int count, struct netlink_ext_ack *extack)
{
	int error = 0;

	if (count && !(ft_features & FIXEDTIME_FEATURE_COLOURS)) {
		NL_SET_ERR_MSG(extack, "colouring is off; see missing_hooks in the status");
		return -EOPNOTSUPP;
	}
	if (count > ft_colour_total / 2) {
		NL_SET_ERR_MSG(extack, "at most half of the colours can be reserved");
		return -ERANGE;
	}
	if (mutex_lock_killable(&ft_request_lock))
		return -EINTR;
	if (count != ft_colour_reserved)
		error = ft_colour_change(count, extack);
	WRITE_ONCE(reserve_colours, ft_colour_reserved);
	mutex_unlock(&ft_request_lock);
	return error;
}

static const struct ft_setting ft_colour_reserve_setting = {
	.name = "reserve_colours",
	.help = "Cache colours withheld from the system",
	.value = &reserve_colours,
	.max = FT_MAX_COLOURS / 2,
	.apply = ft_colour_apply,
};

/* Takes both locks if colours can be had, with all that is dead taken back. */
static int ft_colour_lock_for_caller(void)
{
	int error = 0;

	if (!(ft_features & FIXEDTIME_FEATURE_COLOURS))
		return -EOPNOTSUPP;
	if (mutex_lock_killable(&ft_request_lock))
		return -EINTR;
	if (!ft_colour_reserved)
		error = -ENODEV;
	else if (!ft_hook_kprobes_fire())
		error = -EOPNOTSUPP;
	else if (ft_pool_has_huge_stray())
		error = -EXDEV;
	if (error) {
		mutex_unlock(&ft_request_lock);
		return error;
	}
	mutex_lock(&ft_colour_lock);
	ft_space_reap(false);
	ft_owner_reap(true);
	return 0;
}

static void ft_colour_unlock_for_caller(void)
{
	mutex_unlock(&ft_colour_lock);
	mutex_unlock(&ft_request_lock);
}

static int ft_colour_get_owner(struct ft_owner **owner)
{
	int error = ft_colour_lock_for_caller();

	if (error)
		return error;
	*owner = ft_owner_get();
	ft_colour_unlock_for_caller();
	return PTR_ERR_OR_ZERO(*owner);
}

static int ft_colour_ioctl_query(void __user *argument)
{
	struct fixedtime_colour_query query;
	int error = ft_request_read(&query, sizeof(query), sizeof(query), 0, argument);

	if (!error)
		error = ft_colour_lock_for_caller();
	if (error)
		return error;
	error = ft_owner_query(&query);
	ft_colour_unlock_for_caller();
	return error ?: ft_request_reply(argument, &query, sizeof(query));
}

static int ft_colour_ioctl_region(void __user *argument)
{
	struct fixedtime_colour_region region;
	int error = ft_request_read(&region, sizeof(region), sizeof(region), 0, argument);
	struct ft_owner *owner;

	if (!error)
		error = region.length ? ft_colour_get_owner(&owner) : -EINVAL;
	if (!error)
		error = ft_region_map(owner, &region);
	if (error)
		return error;
	error = ft_request_reply(argument, &region, sizeof(region));
	if (error)
		vm_munmap(region.address, region.length);
	return error;
}

static int ft_colour_ioctl_remap(struct ft_thread *thread, void __user *argument)
{
	struct fixedtime_colour_remap remap;
	int error = ft_request_read(&remap, sizeof(remap), sizeof(remap), 0, argument);
	unsigned long stuck = 0;
	struct ft_owner *owner;

	/* Only an attached thread can be told of a later failure. */
	if (!error)
		error = ft_thread_check_caller(thread) ?: ft_colour_get_owner(&owner);
	if (error)
		return error;
	error = ft_process_colour(owner, &stuck);
	ft_owner_put(owner);
	if (error != -EBUSY)
		return error;
	remap.address = stuck;
	return ft_request_reply(argument, &remap, sizeof(remap)) ?: error;
}

static int ft_colour_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	switch (command) {
	case FIXEDTIME_IOC_COLOUR_QUERY:
		return ft_colour_ioctl_query(argument);
	case FIXEDTIME_IOC_COLOUR_REGION:
		return ft_colour_ioctl_region(argument);
	case FIXEDTIME_IOC_COLOUR_REMAP:
		return ft_colour_ioctl_remap(thread, argument);
	default:
		return -ENOIOCTLCMD;
	}
}

/* A thread that starts after its process has lost its colouring is told as well. */
static int ft_colour_attach(struct ft_thread *thread)
{
	struct ft_space *space;

	preempt_disable();
	space = ft_space_find(current->mm);
	if (space && READ_ONCE(space->broken) && !thread->task)
		WRITE_ONCE(thread->counters->broken, 1);
	preempt_enable();
	return 0;
}

static void ft_colour_status(struct ft_report *report)
{
	DECLARE_BITMAP(reserved, FT_MAX_COLOURS) = {};
	struct ft_pool_count count;

	bitmap_set(reserved, 0, READ_ONCE(ft_colour_reserved));
	count = ft_pool_count(reserved);
	ft_report_value(report, "colours.total", ft_colour_total);
	ft_report_bits(report, "colours.reserved", reserved, FT_MAX_COLOURS);
	ft_report_value(report, "colours.pages_held", count.held);
	ft_report_value(report, "colours.pages_lent", count.lent);
	ft_report_value(report, "colours.pages_outstanding", count.stray);
	ft_watch_status(report);
	ft_owner_status(report);
	ft_space_status(report);
	ft_audit_status(report);
	ft_report_text(report, "colours.not_covered", "shared mappings and kernel memory");
}

/* The pages in one way of the L3. Of a sliced cache's sets, only a power of two is indexed. */
static unsigned int ft_colour_count_from_cpu(void)
{
	struct ft_cache caches[FT_CACHE_COUNT];
	unsigned int pages;

	ft_geometry_read(caches);
	pages = caches[FT_L3].ways ? caches[FT_L3].size / caches[FT_L3].ways / PAGE_SIZE : 0;
	return pages ? min_t(unsigned int, BIT(__ffs(pages)), FT_DEFAULT_MAX_COLOURS) : 1;
}

static int ft_colour_init(void)
{
	struct netlink_ext_ack extack = {};
	int error;

	if (!ft_colour_total) {
		ft_colour_total = ft_colour_count_from_cpu();
	} else if (!is_power_of_2(ft_colour_total) || ft_colour_total < FT_MIN_COLOURS ||
		   ft_colour_total > FT_MAX_COLOURS) {
		pr_err("colour_count=%u is invalid; give a power of two from %u to %u\n",
		       ft_colour_total, FT_MIN_COLOURS, FT_MAX_COLOURS);
		return -ERANGE;
	}

	if (ft_colour_total < FT_MIN_COLOURS)
		ft_hook_missing("l3_geometry");
	else if (ft_watch_init() && ft_fault_init())
		ft_features |= FIXEDTIME_FEATURE_COLOURS;

	/* The lower levels do not need colours, and "exclusive" is refused without them. */
	error = ft_colour_apply(xchg(&reserve_colours, 0), &extack);
	if (error)
		pr_warn("no colour is reserved: %s (%d)\n", extack._msg ?: "reserving failed",
			error);
	return 0;
}

/* A coloured child that has closed its descriptor may live on. It was promised nothing. */
static void ft_colour_exit(void)
{
	ft_colour_release();
	if (ft_features & FIXEDTIME_FEATURE_COLOURS)
		ft_fault_exit();
}

const struct ft_subsystem ft_colour_subsystem = {
	.init = ft_colour_init,
	.exit = ft_colour_exit,
	.ioctl = ft_colour_ioctl,
	.attach = ft_colour_attach,
	.status = ft_colour_status,
	.settings = (const struct ft_setting *const[]){ &ft_colour_reserve_setting,
							&ft_owner_quota_setting, NULL },
};
