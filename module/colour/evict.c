// SPDX-License-Identifier: GPL-2.0
/* Moves someone else's data off a page of a reserved colour, as compaction would. */
#include <linux/highmem.h>
#include <linux/kprobes.h>
#include <linux/migrate.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "colour.h"

#define FT_EVICT_DEPTH 8

/*
 * migrate_device_range() is the one exported way to isolate and unmap a page
 * by its frame. It trusts its caller that the page is not, say, a slab, which
 * only a reference can ensure; yet it gives up on a page with a reference too
 * many. So this probe drops ours once it has taken its own. If the probe is
 * missed, the page merely stays. Only the watch's worker evicts.
 */
static struct task_struct *ft_evictor;
static struct folio *ft_evicted;

static int ft_evict_hand_over(struct kprobe *probe, struct pt_regs *regs)
{
	if (current == READ_ONCE(ft_evictor) &&
	    regs_get_kernel_argument(regs, 0) == (unsigned long)ft_evicted) {
		folio_ref_dec(ft_evicted);
		ft_evicted = NULL;
	}
	return 0;
}

struct kprobe ft_evict_probe = {
	.symbol_name = "folio_isolate_lru",
	.pre_handler = ft_evict_hand_over,
	.flags = KPROBE_FLAG_DISABLED,
};

/* Consumes the caller's reference. On success, the folio is locked, isolated and unmapped. */
static bool ft_evict_isolate(struct folio *folio, unsigned long *source)
{
	ft_evicted = folio;
	WRITE_ONCE(ft_evictor, current);
	migrate_device_range(source, folio_pfn(folio), 1);
	WRITE_ONCE(ft_evictor, NULL);
	if (ft_evicted)
		folio_put(folio);
	return *source & MIGRATE_PFN_MIGRATE;
}

/* The folio is locked, and the caller has one reference. */
static bool ft_evict_is_possible(struct folio *folio)
{
	struct address_space *mapping = folio_mapping(folio);
	int mapped = atomic_read(&folio->_mapcount) + 1; /* 6.1 does not export folio_mapcount() */
	bool private = folio_test_private(folio);

	if (folio_test_large(folio) || folio_test_writeback(folio) || folio_test_swapcache(folio) ||
	    folio_ref_count(folio) > 1 + mapped + !!mapping + private)
		return false;
	if (!mapping)
		return folio_test_anon(folio);
	/* Among the unevictable are secretmem and guest_memfd, which the kernel must not read. */
	if (mapping_unevictable(mapping))
		return false;
	return mapping->a_ops->migrate_folio || !(private || folio_test_dirty(folio));
}

/* Unlike migrate_device_pages(), lets the filesystem move what it has attached. */
static bool ft_evict_move(struct folio *to, struct folio *from)
{
	struct address_space *mapping = folio_mapping(from);
	typeof(migrate_folio) *move = mapping ? mapping->a_ops->migrate_folio : NULL;

	if (!ft_evict_is_possible(from) || (move ?: migrate_folio)(mapping, to, from, MIGRATE_SYNC))
		return false;
	/* The allocator clears this only in anonymous pages. */
	if (!folio_test_anon(from))
		from->mapping = NULL;
	return true;
}

static struct page *ft_evict_destination(int node, gfp_t flags)
{
	struct page *page;

	do {
		page = alloc_pages_node(node, flags | __GFP_NORETRY | __GFP_NOWARN, 0);
	} while (page && ft_pool_add(page));
	return page;
}

/*
 * A module can neither split nor migrate a large folio. A clean one of a file
 * can be dropped, as reclaim would, and the watch catches it as it is freed.
 * The folio is locked, so nothing can map or dirty it once it is unmapped, and
 * its inode stays: freeing that would first have to truncate the folio.
 */
static void ft_evict_drop(struct folio *folio)
{
	struct address_space *mapping = folio_mapping(folio);

	if (!mapping || folio_test_anon(folio) || folio_test_swapbacked(folio) ||
	    folio_test_unevictable(folio) || mapping_unevictable(mapping) ||
	    folio_test_dirty(folio) || folio_test_writeback(folio))
		return;
	unmap_mapping_pages(mapping, folio->index, folio_nr_pages(folio), false);
	if (!folio_test_dirty(folio) && filemap_release_folio(folio, GFP_KERNEL) &&
	    folio_ref_count(folio) == folio_nr_pages(folio) + 1)
		generic_error_remove_folio(mapping, folio);
}

/**
 * struct ft_move - how a folio is to be moved
 * @flags: what its replacement needs, or 0 if it is not to be migrated now
 * @mm: for an anonymous folio, an address space that maps it
 * @address: and where
 */
struct ft_move {
	gfp_t flags;
	struct mm_struct *mm;
	unsigned long address;
};

static struct ft_move ft_evict_prepare(struct folio *folio)
{
	struct ft_move move = {};

	if (!folio_test_lru(folio) || !folio_trylock(folio))
		return move;
	if (folio_test_large(folio)) {
		ft_evict_drop(folio);
	} else if (!ft_evict_is_possible(folio)) {
		move.flags = 0;
	} else if (!folio_test_anon(folio)) {
		move.flags = GFP_USER | (mapping_gfp_mask(folio->mapping) & GFP_ZONEMASK);
	} else if (folio_test_ksm(folio)) {
		move.flags = GFP_HIGHUSER_MOVABLE;
	} else {
		move.mm = ft_rmap_find(folio, &move.address);
		move.flags = move.mm ? GFP_HIGHUSER_MOVABLE : 0;
	}
	folio_unlock(folio);
	return move;
}

/*
 * Only for folios whose reverse map the folio's own lock keeps alive: a file's
 * cannot be truncated away meanwhile, and KSM has references to the anon_vmas
 * of its own. While we hold a reference, neither kind becomes a plain anonymous
 * folio. Consumes that reference, and @replacement.
 */
static void ft_evict_by_frame(struct folio *folio, struct page *replacement)
{
	unsigned long source, destination = migrate_pfn(page_to_pfn(replacement));

	if (!ft_evict_isolate(folio, &source)) {
		__free_page(replacement);
		return;
	}
	lock_page(replacement);
	if (!ft_evict_move(page_folio(replacement), folio))
		source &= ~MIGRATE_PFN_MIGRATE;
	migrate_device_finalize(&source, &destination, 1);
}

/*
 * Mapping an anonymous page again walks its anon_vma, which the owner frees
 * with its last VMA. mm/rmap.c asks for a reference to the anon_vma, which a
 * module cannot drop, or else for mmap_lock. So this moves the page by its
 * address, under that lock. We hold no reference to @page, and the address may
 * map another by now, which then stays. Consumes @replacement.
 */
static void ft_evict_by_address(const struct ft_move *move, struct page *page,
				struct page *replacement)
{
	unsigned long source = 0, destination = 0;
	struct migrate_vma migration = {
		.start = move->address,
		.end = move->address + PAGE_SIZE,
		.src = &source,
		.dst = &destination,
		.flags = MIGRATE_VMA_SELECT_SYSTEM,
	};

	if (!ft_table_trylock(move->mm))
		goto done;
	migration.vma = vma_lookup(move->mm, move->address);
	if (migration.vma && !migrate_vma_setup(&migration) && migration.cpages) {
		if (source & MIGRATE_PFN_MIGRATE && migrate_pfn_to_page(source) == page &&
		    PageAnon(page) && !folio_test_swapcache(page_folio(page)) &&
		    ft_pool_is_stray(page)) {
			lock_page(replacement);
			copy_highpage(replacement, page);
			destination = migrate_pfn(page_to_pfn(replacement));
		}
		migrate_vma_pages(&migration);
		migrate_vma_finalize(&migration);
	}
	mmap_read_unlock(move->mm);
done:
	if (!destination)
		__free_page(replacement);
}

/*
 * @page may be anything, and may change meanwhile, so each test that counts is
 * made again with a reference. Does nothing unless the page can move.
 */
void ft_evict(struct page *page)
{
	struct folio *folio = page_folio(page);
	struct page *replacement = NULL;
	struct ft_move move = {};

	if (&folio->page != page || !folio_test_lru(folio) || !folio_try_get(folio))
		return;
	if (page_folio(page) == folio)
		move = ft_evict_prepare(folio);
	if (move.flags && ft_gather_can_spare(1))
		replacement = ft_evict_destination(page_to_nid(page), move.flags);

	/* The page is freed to a list of this CPU. */
	migrate_disable();
	if (!replacement || move.mm)
		folio_put(folio);
	if (replacement && move.mm)
		ft_evict_by_address(&move, page, replacement);
	else if (replacement)
		ft_evict_by_frame(folio, replacement);
	if (!page_count(page))
		ft_gather_freed(page, 0, FT_EVICT_DEPTH);
	migrate_enable();
	if (move.mm)
		mmdrop(move.mm);
}

/*
 * A page in a CPU's LRU batch has a reference that keeps it from moving or
 * coming back. lru_add_drain_all() is not exported, but migration calls it on
 * meeting a page that is on no list.
 */
void ft_evict_drain_batches(void)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	unsigned long source;

	if (!page)
		return;
	migrate_device_range(&source, page_to_pfn(page), 1);
	__free_page(page);
}
