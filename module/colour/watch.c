// SPDX-License-Identifier: GPL-2.0
/* Notices strays as they are allocated and freed, and does colouring's periodic work. */
#include <linux/irq_work.h>
#include <linux/memory_hotplug.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>
#include <trace/events/kmem.h>
#include <trace/events/sched.h>
#include <trace/events/vmscan.h>

#include "colour.h"
#include "hook.h"

#define FT_ROUND_PERIOD (HZ / 4)
#define FT_FREED_SLOTS 32
#define FT_FREED_DEPTH 128

/*
 * Strays that this CPU has freed lately, each as its frame number plus its
 * order in the top byte. They are on lists that only this CPU allocates from.
 */
struct ft_freed {
	unsigned long blocks[FT_FREED_SLOTS];
	unsigned int next;
	struct irq_work kick;
	struct work_struct work;
};

#define FT_ORDER_SHIFT 56

static DEFINE_PER_CPU(struct ft_freed, ft_freed);
static struct workqueue_struct *ft_watch_queue;
static struct delayed_work ft_round;
static atomic_long_t ft_stray_allocations;

/* The first page of a block has its lowest colour, so here and below it stands for the block. */
static void ft_watch_on_alloc(void *data, struct page *page, unsigned int order, gfp_t flags,
			      int migratetype)
{
	/* Gathering's own allocations are the ones that may not reclaim. */
	if (!page || !ft_pool_is_stray(page) || !(flags & __GFP_RECLAIM) ||
	    !(flags & __GFP_MOVABLE))
		return;
	atomic_long_inc(&ft_stray_allocations);
}

static void ft_watch_on_free(void *data, struct page *page, unsigned int order)
{
	struct ft_freed *freed;

	if (!ft_pool_is_stray(page))
		return;
	freed = get_cpu_ptr(&ft_freed);
	WRITE_ONCE(freed->blocks[freed->next++ % FT_FREED_SLOTS],
		   page_to_pfn(page) | (unsigned long)order << FT_ORDER_SHIFT);
	irq_work_queue(&freed->kick);
	put_cpu_ptr(&ft_freed);
}

/* The allocator's callers may hold locks that queueing work would take. */
static void ft_watch_kick_freed(struct irq_work *kick)
{
	schedule_work_on(smp_processor_id(), &container_of(kick, struct ft_freed, kick)->work);
}

static void ft_watch_catch_freed(struct work_struct *work)
{
	struct ft_freed *freed = container_of(work, struct ft_freed, work);

	for (int i = 0; i < FT_FREED_SLOTS; i++) {
		unsigned long block = xchg(&freed->blocks[i], 0);
		struct page *page = pfn_to_online_page(block & (BIT(FT_ORDER_SHIFT) - 1));

		if (block && page && !page_count(page) && ft_gather_can_spare(FT_FREED_DEPTH))
			ft_gather_freed(page, block >> FT_ORDER_SHIFT, FT_FREED_DEPTH);
		cond_resched();
	}
}

static void __maybe_unused ft_watch_on_full_cgroup(void *data, FT_RECLAIM_PARAMETERS)
{
	ft_loan_relieve();
}

static void ft_watch_round(struct work_struct *work)
{
	if (!ft_hook_kprobes_fire())
		ft_space_miss_all("kprobes are switched off");
	if (ft_pool_has_huge_stray())
		ft_space_miss_all("a huge-page pool was made");
	mutex_lock(&ft_colour_lock);
	ft_space_reap(false);
	ft_audit();
	ft_owner_reap(false);
	mutex_unlock(&ft_colour_lock);
	ft_gather_large_blocks();
	queue_delayed_work(ft_watch_queue, &ft_round, FT_ROUND_PERIOD);
}

static struct ft_tracepoint ft_watch_hooks[] = {
	{ "mm_page_alloc", FT_CHECKED(mm_page_alloc, ft_watch_on_alloc) },
	{ "mm_page_free", FT_CHECKED(mm_page_free, ft_watch_on_free) },
#ifdef CONFIG_MEMCG
	{ "mm_vmscan_memcg_reclaim_begin",
	  FT_CHECKED(mm_vmscan_memcg_reclaim_begin, ft_watch_on_full_cgroup) },
#endif
	{ "sched_process_fork", FT_CHECKED(sched_process_fork, ft_process_on_fork) },
};

static void ft_watch_quiesce(size_t hooks)
{
	int cpu;

	ft_unhook_tracepoints(ft_watch_hooks, hooks);
	cancel_delayed_work_sync(&ft_round);
	for_each_possible_cpu(cpu) {
		irq_work_sync(&per_cpu(ft_freed, cpu).kick);
		cancel_work_sync(&per_cpu(ft_freed, cpu).work);
	}
	destroy_workqueue(ft_watch_queue);
}

int ft_watch_start(void)
{
	ft_watch_queue = alloc_workqueue("fixedtime_colour", WQ_UNBOUND | WQ_FREEZABLE, 1);
	if (!ft_watch_queue)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(ft_watch_hooks); i++) {
		struct ft_tracepoint *hook = &ft_watch_hooks[i];
		int error =
			hook->bound ? tracepoint_probe_register(hook->bound, hook->probe, NULL) : 0;

		if (error) {
			ft_watch_quiesce(i);
			return error;
		}
	}
	queue_delayed_work(ft_watch_queue, &ft_round, FT_ROUND_PERIOD);
	return 0;
}

void ft_watch_stop(void)
{
	ft_watch_quiesce(ARRAY_SIZE(ft_watch_hooks));
}

/* Only finds the tracepoints. They cost every allocation, so they stay off until needed. */
bool ft_watch_init(void)
{
	bool found = true;
	int cpu;

	INIT_DELAYED_WORK(&ft_round, ft_watch_round);
	for_each_possible_cpu(cpu) {
		init_irq_work(&per_cpu(ft_freed, cpu).kick, ft_watch_kick_freed);
		INIT_WORK(&per_cpu(ft_freed, cpu).work, ft_watch_catch_freed);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ft_watch_hooks); i++)
		found &= ft_hook_tracepoint(&ft_watch_hooks[i]);
	ft_unhook_tracepoints(ft_watch_hooks, ARRAY_SIZE(ft_watch_hooks));
	return found;
}

void ft_watch_status(struct ft_report *report)
{
	ft_report_value(report, "colours.stray_allocations",
			atomic_long_read(&ft_stray_allocations));
}
