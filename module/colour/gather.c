// SPDX-License-Identifier: GPL-2.0
/* Gets pages of the reserved colours out of the page allocator, which cannot be asked for one. */
#include <linux/memory_hotplug.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "colour.h"

/* The most that a search of the free lists keeps from the system, for a moment. */
#define FT_SEARCH_PAGES (SZ_8M / PAGE_SIZE)
/* Gathering stops short of the last 1/32 of memory, so that it cannot bring the OOM killer. */
#define FT_SPARE_FRACTION 32
/* Compaction waits while a sixteenth of the LRU is isolated; this is twice that for a pageblock. */
#define FT_SHORT_LRU_PAGES (32 * pageblock_nr_pages)

/* The allocator keeps a list for each. */
static const gfp_t ft_mobilities[] = { __GFP_MOVABLE, 0, __GFP_RECLAIMABLE };

/* The next zone that has memory; after NULL, the first. The kernel's iterator is not exported. */
static struct zone *ft_next_zone(struct zone *zone)
{
	int node = zone ? zone_to_nid(zone) : first_online_node;
	int index = zone ? zone_idx(zone) + 1 : 0;

	for (; node < MAX_NUMNODES; node = next_online_node(node), index = 0)
		for (; index <= ZONE_MOVABLE; index++)
			if (managed_zone(&NODE_DATA(node)->node_zones[index]))
				return &NODE_DATA(node)->node_zones[index];
	return NULL;
}

bool ft_gather_can_spare(unsigned long pages)
{
	return si_mem_available() > pages + totalram_pages() / FT_SPARE_FRACTION;
}

/* Keeps what is reserved of @count separate pages, and frees the rest. May sleep between two. */
static void ft_gather_sift(unsigned long pfn, unsigned long count)
{
	for (; count--; pfn++) {
		if (!ft_pool_add(pfn_to_page(pfn)))
			__free_page(pfn_to_page(pfn));
		if (count)
			cond_resched();
	}
}

/* Never sleeps, reclaims or wakes kswapd: only what is free now is of interest. */
static struct page *ft_gather_allocate(struct zone *zone, gfp_t mobility, unsigned int order)
{
	gfp_t flags = mobility | __GFP_THISNODE | __GFP_NOWARN | __GFP_NOMEMALLOC;

	/*
	 * This zone has only movable pages. Two mobilities at once would name no list: the
	 * allocator does not check, and would use that of the next order, corrupting it.
	 */
	if (zone_idx(zone) == ZONE_MOVABLE && mobility != __GFP_MOVABLE)
		return NULL;
	if (zone_idx(zone) == ZONE_MOVABLE)
		flags |= __GFP_HIGHMEM;
	else if (zone_idx(zone) == gfp_zone(__GFP_DMA32))
		flags |= __GFP_DMA32;
	else if (zone_idx(zone) != ZONE_NORMAL)
		flags |= __GFP_DMA;
	return alloc_pages_node(zone_to_nid(zone), flags, order);
}

/*
 * Allocates from one free list until it yields @wanted, or has yielded @depth
 * pages of no use. Those are kept until the end, or they would come up again.
 */
static bool ft_gather_search(struct zone *zone, gfp_t mobility, unsigned int order,
			     unsigned long depth, const struct page *wanted)
{
	bool may_sleep = !wanted || depth > FT_GATHER_SHALLOW;
	struct page *block, *next;
	bool found = false;
	LIST_HEAD(useless);

	for (unsigned long seen = 0; seen < depth && !found;) {
		if (may_sleep)
			cond_resched();
		if (!wanted && !ft_gather_can_spare(BIT(order)))
			break;
		block = ft_gather_allocate(zone, mobility, order);
		if (!block)
			break;
		found = block == wanted;
		split_page(block, order);
		if (ft_pool_add(block)) {
			ft_gather_sift(page_to_pfn(block) + 1, BIT(order) - 1);
		} else {
			list_add(&block->lru, &useless);
			seen += BIT(order);
		}
	}
	list_for_each_entry_safe(block, next, &useless, lru) {
		list_del(&block->lru);
		ft_gather_sift(page_to_pfn(block), BIT(order));
		if (may_sleep)
			cond_resched();
	}
	return found;
}

/* Looks for a block that this CPU has just freed, behind at most @depth others. */
void ft_gather_freed(struct page *page, unsigned int order, unsigned int depth)
{
	for (size_t i = 0; i < ARRAY_SIZE(ft_mobilities); i++)
		if (ft_gather_search(page_zone(page), ft_mobilities[i], order, depth, page))
			return;
}

/* Every free block as long as the cycle of colours holds reserved pages. */
void ft_gather_large_blocks(void)
{
	for (struct zone *zone = ft_next_zone(NULL); zone; zone = ft_next_zone(zone))
		ft_gather_search(zone, zone_idx(zone) == ZONE_MOVABLE ? __GFP_MOVABLE : 0,
				 ilog2(ft_colour_total), 1, NULL);
}

static void ft_gather_small_blocks(struct zone *zone)
{
	for (int order = ilog2(ft_colour_total) - 1; order >= 0; order--)
		for (size_t i = 0; i < ARRAY_SIZE(ft_mobilities); i++)
			ft_gather_search(zone, ft_mobilities[i], order, FT_SEARCH_PAGES, NULL);
}

static unsigned long ft_lru_pages(const struct pglist_data *node)
{
	long pages = 0;

	for (int lru = 0; lru <= LRU_ACTIVE_FILE; lru++)
		pages += atomic_long_read(&node->vm_stat[NR_LRU_BASE + lru]);
	return max(pages, 0L);
}

/*
 * To place a huge page that it has isolated, the kernel may compact. With a
 * short LRU, that waits forever for the same page to be put back. There is then
 * little to reclaim, so forbid it, and the page is split.
 */
static int ft_gather_empty(struct zone *zone, unsigned long pfn)
{
	bool is_short = ft_lru_pages(zone->zone_pgdat) < FT_SHORT_LRU_PAGES;
	unsigned int saved = is_short ? memalloc_noreclaim_save() : 0;
	int error = alloc_contig_range(pfn, pfn + pageblock_nr_pages, ACR_FLAGS_NONE,
				       GFP_KERNEL | __GFP_NOWARN);

	if (is_short)
		memalloc_noreclaim_restore(saved);
	return error;
}

/* Empties each pageblock that holds only movable pages, and so gets all that it has. */
static int ft_gather_pageblocks(struct zone *zone)
{
	for (unsigned long pfn = ALIGN(zone->zone_start_pfn, pageblock_nr_pages);
	     pfn + pageblock_nr_pages <= zone_end_pfn(zone); pfn += pageblock_nr_pages) {
		struct page *first = pfn_to_online_page(pfn);
		struct page *last = pfn_to_online_page(pfn + pageblock_nr_pages - 1);

		if (fatal_signal_pending(current))
			return -EINTR;
		if (!ft_gather_can_spare(pageblock_nr_pages))
			return -ENOMEM;
		if (first && last && page_zone(first) == zone && page_zone(last) == zone &&
		    !ft_gather_empty(zone, pfn))
			ft_gather_sift(pfn, pageblock_nr_pages);
		cond_resched();
	}
	return 0;
}

/* Pageblocks come first: one that holds a page of ours can no longer be emptied. */
int ft_gather_all(void)
{
	for (struct zone *zone = ft_next_zone(NULL); zone; zone = ft_next_zone(zone)) {
		int error = ft_gather_pageblocks(zone);

		if (error)
			return error;
	}
	ft_gather_large_blocks();
	for (struct zone *zone = ft_next_zone(NULL); zone; zone = ft_next_zone(zone))
		ft_gather_small_blocks(zone);
	return 0;
}
