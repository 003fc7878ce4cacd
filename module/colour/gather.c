// SPDX-License-Identifier: GPL-2.0
/* Gets pages of the reserved colours out of the page allocator, which cannot be asked for one. */
#include <linux/migrate.h>
#include <linux/sizes.h>

#include "colour.h"

/* The most that a search of the free lists keeps from the system, for a moment. */
#define FT_SEARCH_PAGES (SZ_8M / PAGE_SIZE)
/* Gathering stops short of the last 1/32 of memory, so that it cannot bring the OOM killer. */
#define FT_SPARE_FRACTION 32

/* The allocator keeps a list for each. */
static const gfp_t ft_mobilities[] = { __GFP_MOVABLE, 0, __GFP_RECLAIMABLE };

/* The next zone that has memory; after NULL, the first. The kernel's iterator is not exported. */
struct zone *ft_gather_next_zone(struct zone *zone)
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
void ft_gather_sift(unsigned long pfn, unsigned long count)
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
 * What lies in one of the pageblocks @spared, if it is given, is of no use.
 */
static bool ft_gather_search(struct zone *zone, gfp_t mobility, unsigned int order,
			     unsigned long depth, const struct page *wanted,
			     const struct ft_blocks *spared)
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
		if (ft_pool_is_stray(block) &&
		    !(spared && ft_blocks_have(spared, page_to_pfn(block) / pageblock_nr_pages))) {
			split_page(block, order);
			ft_gather_sift(page_to_pfn(block), BIT(order));
		} else {
			list_add(&block->lru, &useless);
			seen += BIT(order);
		}
	}
	list_for_each_entry_safe(block, next, &useless, lru) {
		list_del(&block->lru);
		__free_pages(block, order);
		if (may_sleep)
			cond_resched();
	}
	return found;
}

/* Looks for a block that this CPU has just freed, behind at most @depth others. */
void ft_gather_freed(struct page *page, unsigned int order, unsigned int depth)
{
	for (size_t i = 0; i < ARRAY_SIZE(ft_mobilities); i++)
		if (ft_gather_search(page_zone(page), ft_mobilities[i], order, depth, page, NULL))
			return;
}

/* Every free block as long as the cycle of colours holds reserved pages. */
void ft_gather_large_blocks(void)
{
	for (struct zone *zone = ft_gather_next_zone(NULL); zone; zone = ft_gather_next_zone(zone))
		ft_gather_search(zone, zone_idx(zone) == ZONE_MOVABLE ? __GFP_MOVABLE : 0,
				 ilog2(ft_colour_total), 1, NULL, NULL);
}

/* The smallest go first, since what is left of a larger block lands on their lists. */
void ft_gather_small_blocks(const struct ft_blocks *spared)
{
	int orders = spared ? pageblock_order : ilog2(ft_colour_total);

	for (struct zone *zone = ft_gather_next_zone(NULL); zone; zone = ft_gather_next_zone(zone))
		for (int order = 0; order < orders; order++)
			for (size_t i = 0; i < ARRAY_SIZE(ft_mobilities); i++)
				ft_gather_search(zone, ft_mobilities[i], order, FT_SEARCH_PAGES,
						 NULL, spared);
}

/*
 * A page in a CPU's LRU batch has a reference that keeps it from moving or
 * coming back. lru_add_drain_all() is not exported, but migration calls it on
 * meeting a page that is on no list, as this one of our own is.
 */
void ft_gather_drain_batches(void)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	unsigned long source;

	if (!page)
		return;
	migrate_device_range(&source, page_to_pfn(page), 1);
	__free_page(page);
}
