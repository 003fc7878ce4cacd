// SPDX-License-Identifier: GPL-2.0
/* Keeps the pages of the reserved colours, lends them, and takes them back. */
#include <linux/highmem.h>
#include <linux/memory_hotplug.h>
#include <linux/vmalloc.h>

#include <asm/cacheflush.h>

#include "colour.h"

/* A page that was just freed heads this CPU's list, unless an interrupt freed a few more. */
#define FT_RECLAIM_DEPTH 4
/* A dead page stays charged to its cgroup until it is reclaimed, so few may pile up. */
#define FT_LOANS_PER_HURRY 256

struct ft_shelf {
	struct list_head pages;
	struct ft_pool_count count;
};

/* Never taken in an interrupt. The bitmaps, by frame number, may be read without it. */
static DEFINE_SPINLOCK(ft_pool_lock);
static struct ft_shelf ft_shelves[FT_MAX_COLOURS / 2];
static unsigned long *ft_stray, *ft_lent;
static unsigned long ft_pfn_limit;

/* Every page begins as a stray. Memory that comes online later is left alone. */
int ft_pool_create(void)
{
	size_t words;

	ft_pfn_limit = 0;
	for (int node = first_online_node; node < MAX_NUMNODES; node = next_online_node(node))
		ft_pfn_limit = max(ft_pfn_limit, node_end_pfn(node));
	words = BITS_TO_LONGS(ft_pfn_limit);
	ft_stray =
		kvcalloc(2 * words, sizeof(long), GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!ft_stray)
		return -ENOMEM;
	ft_lent = ft_stray + words;
	for (unsigned int colour = 0; colour < ft_colour_reserved; colour++) {
		INIT_LIST_HEAD(&ft_shelves[colour].pages);
		for (unsigned long pfn = colour; pfn < ft_pfn_limit; pfn += ft_colour_total) {
			if (!pfn_to_online_page(pfn))
				continue;
			__set_bit(pfn, ft_stray);
			ft_shelves[colour].count.stray++;
		}
		cond_resched();
	}
	return 0;
}

void ft_pool_destroy(void)
{
	struct page *page, *next;
	unsigned long pfn;

	for_each_set_bit(pfn, ft_lent, ft_pfn_limit) {
		put_page(pfn_to_page(pfn));
		cond_resched();
	}
	for (unsigned int colour = 0; colour < ft_colour_reserved; colour++) {
		list_for_each_entry_safe(page, next, &ft_shelves[colour].pages, lru) {
			list_del(&page->lru);
			__free_page(page);
			cond_resched();
		}
	}
	memset(ft_shelves, 0, sizeof(ft_shelves));
	kvfree(ft_stray);
}

bool ft_pool_is_stray(const struct page *page)
{
	return page_to_pfn(page) < ft_pfn_limit && test_bit(page_to_pfn(page), ft_stray);
}

/* Takes over a page fresh from the allocator, if it is a stray. */
bool ft_pool_add(struct page *page)
{
	unsigned long pfn = page_to_pfn(page);
	struct ft_shelf *shelf;

	if (!ft_pool_is_stray(page))
		return false;
	shelf = &ft_shelves[ft_colour_of(pfn)];
	spin_lock(&ft_pool_lock);
	list_add(&page->lru, &shelf->pages);
	shelf->count.held++;
	shelf->count.stray--;
	clear_bit(pfn, ft_stray);
	spin_unlock(&ft_pool_lock);
	return true;
}

static struct page *ft_pool_take(struct ft_owner *owner)
{
	struct page *page = NULL;

	spin_lock(&ft_pool_lock);
	for (unsigned int i = 0; i < ft_colour_reserved; i++) {
		unsigned int colour = (owner->next + i) % ft_colour_reserved;
		struct ft_shelf *shelf = &ft_shelves[colour];

		if (test_bit(colour, owner->colours))
			page = list_first_entry_or_null(&shelf->pages, struct page, lru);
		if (!page)
			continue;
		list_del(&page->lru);
		get_page(page);
		set_bit(page_to_pfn(page), ft_lent);
		shelf->count.held--;
		shelf->count.lent++;
		owner->next = colour + 1;
		break;
	}
	spin_unlock(&ft_pool_lock);
	return page;
}

/* A zeroed page with a reference for the caller, who charges it as any other; or NULL. */
struct page *ft_pool_lend(struct ft_owner *owner)
{
	static unsigned long hand; /* only a hint, which races do not harm */
	static atomic_t loans;
	unsigned long cursor = READ_ONCE(hand);
	struct page *page = ft_pool_take(owner);

	/* From the hand to the end, and then once from the start. */
	for (int laps = 0; !page && laps < 2;) {
		if (!ft_pool_reclaim(&cursor)) {
			cursor = 0;
			laps++;
		}
		WRITE_ONCE(hand, cursor);
		page = ft_pool_take(owner);
	}
	if (!(atomic_inc_return(&loans) % FT_LOANS_PER_HURRY))
		ft_watch_hurry();
	if (page)
		clear_highpage(page);
	return page;
}

bool ft_pool_is_lent_to(unsigned long pfn, const struct ft_owner *owner)
{
	return pfn < ft_pfn_limit && test_bit(pfn, ft_lent) &&
	       test_bit(ft_colour_of(pfn), owner->colours);
}

/*
 * Makes a lent page a stray, with no line left in the cache for the colour's
 * next owner. With @dead_only, only one that its borrower has let go of.
 */
static bool ft_pool_end_loan(unsigned long pfn, bool dead_only)
{
	struct page *page = pfn_to_page(pfn);
	bool ended;

	spin_lock(&ft_pool_lock);
	ended = test_bit(pfn, ft_lent) && (!dead_only || page_count(page) == 1);
	if (ended) {
		if (dead_only)
			clear_highpage(page);
		clflush_cache_range(page_address(page), PAGE_SIZE);
		clear_bit(pfn, ft_lent);
		set_bit(pfn, ft_stray);
		ft_shelves[ft_colour_of(pfn)].count.stray++;
		ft_shelves[ft_colour_of(pfn)].count.lent--;
	}
	spin_unlock(&ft_pool_lock);
	if (ended)
		put_page(page);
	return ended;
}

/* Lets go of a page that is still in use, if it is lent, so that it can move. */
void ft_pool_disown(unsigned long pfn)
{
	if (pfn < ft_pfn_limit)
		ft_pool_end_loan(pfn, false);
}

/*
 * Takes back the next dead page from @cursor on; false if there is none. It is
 * still on an LRU list and charged to a cgroup, and a module can undo neither
 * but by freeing it. So free it, and allocate it again at once.
 */
bool ft_pool_reclaim(unsigned long *cursor)
{
	for (unsigned long pfn = *cursor;
	     (pfn = find_next_bit(ft_lent, ft_pfn_limit, pfn)) < ft_pfn_limit; pfn++) {
		struct page *page = pfn_to_page(pfn);

		/* The swap cache would keep it until we let go. */
		if (folio_test_swapcache(page_folio(page)) && page_count(page) == 2 &&
		    !folio_mapped(page_folio(page)))
			ft_pool_disown(pfn);
		if (page_count(page) != 1)
			continue;
		preempt_disable();
		if (ft_pool_end_loan(pfn, true))
			ft_gather_freed(page, 0, FT_RECLAIM_DEPTH);
		preempt_enable();
		*cursor = pfn + 1;
		return true;
	}
	return false;
}

/* Advances @pfn to the next stray, and gives its page; NULL if there is none. */
struct page *ft_pool_next_stray(unsigned long *pfn)
{
	for (; (*pfn = find_next_bit(ft_stray, ft_pfn_limit, *pfn)) < ft_pfn_limit; ++*pfn) {
		struct page *page = pfn_to_online_page(*pfn);

		if (page)
			return page;
	}
	return NULL;
}

struct ft_pool_count ft_pool_count(const unsigned long *colours)
{
	struct ft_pool_count sum = {};
	unsigned int colour;

	spin_lock(&ft_pool_lock);
	for_each_set_bit(colour, colours, ARRAY_SIZE(ft_shelves)) {
		sum.held += ft_shelves[colour].count.held;
		sum.stray += ft_shelves[colour].count.stray;
		sum.lent += ft_shelves[colour].count.lent;
	}
	spin_unlock(&ft_pool_lock);
	return sum;
}
