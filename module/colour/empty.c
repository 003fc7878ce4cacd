// SPDX-License-Identifier: GPL-2.0
/*
 * Has the kernel empty pageblocks as colours are reserved, and keeps their
 * reserved pages. Only alloc_contig_range() moves anyone else's data: the module
 * never locks, unmaps or drops a page that is not its own or its caller's.
 */
#include <linux/memory_hotplug.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "colour.h"

/* Each request waits for an RCU grace period and for every CPU, so it asks for many pageblocks. */
#define FT_RUN_BLOCKS (SZ_128M / PAGE_SIZE / pageblock_nr_pages)
/* The system does without such a run for a moment, so it must have this many to spare. */
#define FT_RUN_MARGIN 4
/* Compaction waits while a sixteenth of the LRU is isolated; this is twice that for a pageblock. */
#define FT_SHORT_LRU_PAGES (32 * pageblock_nr_pages)

/*
 * Whether a filesystem has attached buffers to a large folio in these pageblocks.
 * Migration splits a folio for which it finds no room, and reserving uses that room
 * up. The split releases the buffers before it looks for pins (mm/huge_memory.c),
 * and ext4 then drops what is written through one. So such a folio must stay.
 */
static bool ft_empty_has_buffers(unsigned long block, unsigned long count)
{
	for (unsigned long i = 0; i < count * pageblock_nr_pages; i++) {
		struct folio *folio = page_folio(pfn_to_page(block * pageblock_nr_pages + i));

		if (folio_test_large(folio) && folio_test_private(folio))
			return true;
	}
	return false;
}

/*
 * A guess at what has_unmovable_pages() in mm/page_isolation.c will say. It reads
 * with no reference, and a wrong guess only leaves some pages outstanding.
 */
static bool ft_empty_looks_possible(struct zone *zone, unsigned long block)
{
	for (unsigned long i = 0; i < pageblock_nr_pages; i++) {
		struct page *page = pfn_to_online_page(block * pageblock_nr_pages + i);

		if (!page || page_zone(page) != zone || PageReserved(page))
			return false;
		if (zone_idx(zone) != ZONE_MOVABLE &&
		    (PageSlab(page) || (page_count(page) && !PageLRU(page))))
			return false;
	}
	return !ft_empty_has_buffers(block, 1);
}

static int ft_empty_survey(struct ft_blocks *movable)
{
	struct zone *zone;

	for (zone = ft_gather_next_zone(NULL); zone; zone = ft_gather_next_zone(zone))
		movable->count = max(movable->count, zone_end_pfn(zone) / pageblock_nr_pages);
	movable->bits = kvcalloc(BITS_TO_LONGS(movable->count), sizeof(long), GFP_KERNEL);
	if (!movable->bits)
		return -ENOMEM;
	ft_gather_drain_batches();
	for (zone = ft_gather_next_zone(NULL); zone; zone = ft_gather_next_zone(zone)) {
		unsigned long end = min(zone_end_pfn(zone) / pageblock_nr_pages, movable->count);

		for (unsigned long i = zone->zone_start_pfn / pageblock_nr_pages; i < end; i++) {
			if (ft_empty_looks_possible(zone, i))
				__set_bit(i, movable->bits);
			cond_resched();
		}
	}
	return 0;
}

static struct zone *ft_empty_zone(unsigned long block)
{
	return page_zone(pfn_to_page(block * pageblock_nr_pages));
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
static bool ft_empty_take(unsigned long block, unsigned long count)
{
	bool is_short = ft_lru_pages(ft_empty_zone(block)->zone_pgdat) < FT_SHORT_LRU_PAGES;
	unsigned long pfn = block * pageblock_nr_pages, pages = count * pageblock_nr_pages;
	unsigned int saved = is_short ? memalloc_noreclaim_save() : 0;
	int error = alloc_contig_range(pfn, pfn + pages, ACR_FLAGS_NONE, GFP_KERNEL | __GFP_NOWARN);

	if (is_short)
		memalloc_noreclaim_restore(saved);
	if (!error)
		ft_gather_sift(pfn, pages);
	return !error;
}

/* One page that stays fails a whole request, which is then tried in halves. */
static int ft_empty_run(unsigned long block, unsigned long count)
{
	bool affordable =
		ft_gather_can_spare(pageblock_nr_pages * (count > 1 ? count * FT_RUN_MARGIN : 1));

	cond_resched();
	if (fatal_signal_pending(current))
		return -EINTR;
	/* The survey may be seconds old. */
	if (affordable && !ft_empty_has_buffers(block, count) && ft_empty_take(block, count))
		return 0;
	if (count == 1)
		return affordable ? 0 : -ENOMEM;
	return ft_empty_run(block, count / 2) ?: ft_empty_run(block + count / 2, count - count / 2);
}

static int ft_empty_blocks(const struct ft_blocks *movable)
{
	unsigned long block = 0, count;
	int error = 0;

	while (!error &&
	       (block = find_next_bit(movable->bits, movable->count, block)) < movable->count) {
		for (count = 1; count < FT_RUN_BLOCKS; count++)
			if (!ft_blocks_have(movable, block + count) ||
			    ft_empty_zone(block + count) != ft_empty_zone(block))
				break;
		error = ft_empty_run(block, count);
		block += count;
	}
	return error;
}

/*
 * A pageblock that holds a page of ours can no longer be emptied, so the first
 * search passes over those that can. It takes the free pages of the others
 * before migration fills them with data, which would then stay there.
 */
int ft_empty_all(void)
{
	struct ft_blocks movable = {};
	int error = ft_empty_survey(&movable);

	if (error)
		return error;
	ft_gather_small_blocks(&movable);
	error = ft_empty_blocks(&movable);
	kvfree(movable.bits);
	if (error)
		return error;
	ft_gather_large_blocks();
	ft_gather_small_blocks(NULL);
	return 0;
}
