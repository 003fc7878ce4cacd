// SPDX-License-Identifier: GPL-2.0
/* Tells the pool of the machine's memory: what is online now, and what comes online later. */
#include <linux/memory.h>

#include "colour.h"

/* Keeps the first scan and the notifier apart. */
static DEFINE_MUTEX(ft_memory_lock);

static int ft_memory_cover(unsigned long start, unsigned long count, bool ahead)
{
	int error;

	mutex_lock(&ft_memory_lock);
	error = ft_pool_cover(start, start + count, ahead);
	mutex_unlock(&ft_memory_lock);
	return error;
}

static int ft_memory_on_change(struct notifier_block *block, unsigned long action, void *data)
{
	const struct memory_notify *range = data;

	switch (action) {
	case MEM_GOING_ONLINE:
		return notifier_from_errno(
			ft_memory_cover(range->start_pfn, range->nr_pages, true));
	case MEM_ONLINE:
		/* New memory is free, in the largest blocks. */
		ft_memory_cover(range->start_pfn, range->nr_pages, false);
		ft_gather_large_blocks();
		return NOTIFY_OK;
	case MEM_GOING_OFFLINE:
		/*
		 * The kernel would retry for ever to move our pages. Refusing also keeps
		 * each struct page valid for the watch, which reads strays with no reference.
		 */
		return notifier_from_errno(-EBUSY);
	default:
		return NOTIFY_DONE;
	}
}

static struct notifier_block ft_memory_notifier = { .notifier_call = ft_memory_on_change };

/* The notifier comes first, so that no memory slips in between it and the scan. */
int ft_memory_start(void)
{
	int error = register_memory_notifier(&ft_memory_notifier);

	for (int node = first_online_node; node < MAX_NUMNODES && !error;
	     node = next_online_node(node))
		error = ft_memory_cover(node_start_pfn(node), node_spanned_pages(node), false);
	if (error)
		ft_memory_stop();
	return error;
}

void ft_memory_stop(void)
{
	unregister_memory_notifier(&ft_memory_notifier);
}
