// SPDX-License-Identifier: GPL-2.0
/* Knows the state of each page of the reserved colours, and keeps those that are held. */
#include <linux/highmem.h>
#include <linux/hugetlb.h>
#include <linux/llist.h>
#include <linux/memory_hotplug.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include <asm/cacheflush.h>

#include "colour.h"

/*
 * A lent page has as many references from us as pin_user_pages() takes. Any
 * extra one keeps compaction, KSM and khugepaged from moving it off its colour.
 * This many make folio_maybe_dma_pinned() true, so that reclaim never writes
 * it to swap, locked or not, and NUMA balancing leaves its entries alone.
 */
#define FT_PIN GUP_PIN_COUNTING_BIAS

enum ft_state { FT_STRAY, FT_LENT, FT_STATES };

/* Says that a lent page has lost a mapping. @page is set while it is queued. */
struct ft_hint {
	struct llist_node node;
	struct page *page;
};

/**
 * struct ft_section - one section of memory, the unit in which memory is added
 * @counted: it has come online, and its pages have become strays
 * @states: by frame. Written under the pool's lock, and read without it.
 * @hints: one for each frame of a reserved colour
 */
struct ft_section {
	bool counted;
	unsigned long states[FT_STATES][BITS_TO_LONGS(PAGES_PER_SECTION)];
	struct ft_hint hints[];
};

/**
 * struct ft_shelf - one colour
 * @count: of pages in each state
 * @hints: the newest hints, which need no lock to add
 * @earlier: hints that are used up before @hints, so that none is passed over for good
 */
struct ft_shelf {
	struct ft_pool_count count;
	struct llist_head hints;
	struct llist_node *earlier;
};

unsigned int ft_colour_total __read_mostly, ft_colour_reserved __read_mostly;

/* Never taken in an interrupt, and held for one page at a time. */
static DEFINE_SPINLOCK(ft_pool_lock);
static struct ft_shelf ft_shelves[FT_MAX_COLOURS / 2];

/* The pages that are held: a list for each reserved colour on each node. */
static struct list_head *ft_held;

/* A section stays until ft_pool_destroy(), which runs once no probe or worker is left. */
static DEFINE_XARRAY(ft_sections);

static unsigned long ft_pool_bit(unsigned long pfn)
{
	return pfn % PAGES_PER_SECTION;
}

static struct ft_section *ft_pool_section(unsigned long pfn)
{
	return xa_load(&ft_sections, pfn / PAGES_PER_SECTION);
}

/* Every allocation and unmapping on the machine asks this, so the cheap test comes first. */
static bool ft_pool_is(enum ft_state state, unsigned long pfn)
{
	struct ft_section *section =
		ft_colour_of(pfn) < ft_colour_reserved ? ft_pool_section(pfn) : NULL;

	return section && test_bit(ft_pool_bit(pfn), section->states[state]);
}

static void ft_pool_set(enum ft_state state, unsigned long pfn, bool value)
{
	struct ft_pool_count *count = &ft_shelves[ft_colour_of(pfn)].count;

	assign_bit(ft_pool_bit(pfn), ft_pool_section(pfn)->states[state], value);
	*(state == FT_STRAY ? &count->stray : &count->lent) += value ? 1 : -1;
}

/* Advances @pfn to the next page in @state, and gives it; NULL if there is none. */
static struct page *ft_pool_next(enum ft_state state, unsigned long *pfn)
{
	struct ft_section *section;
	unsigned long number;

	xa_for_each_start(&ft_sections, number, section, *pfn / PAGES_PER_SECTION) {
		unsigned long first = number * PAGES_PER_SECTION, bit = max(*pfn, first) - first;

		cond_resched();
		bit = find_next_bit(section->states[state], PAGES_PER_SECTION, bit);
		*pfn = first + bit;
		if (bit < PAGES_PER_SECTION && pfn_to_online_page(*pfn))
			return pfn_to_page(*pfn);
	}
	return NULL;
}

/* May sleep. */
struct page *ft_pool_next_lent(unsigned long *pfn)
{
	return ft_pool_next(FT_LENT, pfn);
}

static struct list_head *ft_pool_held(int node, unsigned int colour)
{
	return &ft_held[node * ft_colour_reserved + colour];
}

int ft_pool_create(void)
{
	ft_held = kvcalloc(nr_node_ids * ft_colour_reserved, sizeof(*ft_held), GFP_KERNEL);
	if (!ft_held)
		return -ENOMEM;
	for (unsigned int i = 0; i < nr_node_ids * ft_colour_reserved; i++)
		INIT_LIST_HEAD(&ft_held[i]);
	return 0;
}

static int ft_pool_cover_section(unsigned long first, bool ahead)
{
	struct ft_section *section = ft_pool_section(first);
	size_t hints = PAGES_PER_SECTION / ft_colour_total * ft_colour_reserved;
	bool online =
		pfn_to_online_page(first) || pfn_to_online_page(first + PAGES_PER_SECTION - 1);

	for (unsigned long i = 0; i < PAGES_PER_SECTION && !online; i += PAGES_PER_SUBSECTION)
		online = pfn_to_online_page(first + i);
	if (!section && (online || ahead)) {
		section = kvzalloc(struct_size(section, hints, hints),
				   GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
		if (!section ||
		    xa_insert(&ft_sections, first / PAGES_PER_SECTION, section, GFP_KERNEL)) {
			kvfree(section);
			return -ENOMEM;
		}
	}
	if (!online || section->counted)
		return 0;
	section->counted = true;
	for (unsigned long pfn = first; pfn < first + PAGES_PER_SECTION; pfn++) {
		if (ft_colour_of(pfn) >= ft_colour_reserved || !pfn_to_online_page(pfn))
			continue;
		spin_lock(&ft_pool_lock);
		ft_pool_set(FT_STRAY, pfn, true);
		spin_unlock(&ft_pool_lock);
		cond_resched();
	}
	return 0;
}

/*
 * Makes strays of the reserved pages of each online section in the range, once.
 * With @ahead, makes room for offline sections too. Calls must not overlap.
 */
int ft_pool_cover(unsigned long start, unsigned long end, bool ahead)
{
	int error = 0;

	for (start -= ft_pool_bit(start); start < end && !error; start += PAGES_PER_SECTION) {
		error = ft_pool_cover_section(start, ahead);
		cond_resched();
	}
	return error;
}

static void ft_pool_unpin(struct page *page)
{
	page_ref_sub(page, FT_PIN - 1);
	put_page(page);
}

void ft_pool_destroy(void)
{
	struct ft_section *section;
	struct page *page, *next;
	unsigned long number;

	for (unsigned long pfn = 0; (page = ft_pool_next_lent(&pfn)); pfn++)
		ft_pool_unpin(page);
	for (unsigned int i = 0; i < nr_node_ids * ft_colour_reserved; i++) {
		list_for_each_entry_safe(page, next, &ft_held[i], lru) {
			list_del(&page->lru);
			__free_page(page);
			cond_resched();
		}
	}
	kvfree(ft_held);
	memset(ft_shelves, 0, sizeof(ft_shelves));
	xa_for_each(&ft_sections, number, section)
		kvfree(section);
	xa_destroy(&ft_sections);
}

bool ft_pool_is_stray(const struct page *page)
{
	return ft_pool_is(FT_STRAY, page_to_pfn(page));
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
	list_add(&page->lru, ft_pool_held(page_to_nid(page), ft_colour_of(pfn)));
	shelf->count.held++;
	ft_pool_set(FT_STRAY, pfn, false);
	spin_unlock(&ft_pool_lock);
	return true;
}

/* Lends a page of @node, with one reference for the caller beside our pin; or gives NULL. */
struct page *ft_pool_take(struct ft_owner *owner, int node)
{
	struct page *page = NULL;

	spin_lock(&ft_pool_lock);
	for (unsigned int i = 0; i < ft_colour_reserved; i++) {
		unsigned int colour = (owner->next + i) % ft_colour_reserved;
		struct ft_shelf *shelf = &ft_shelves[colour];

		if (test_bit(colour, owner->colours))
			page = list_first_entry_or_null(ft_pool_held(node, colour), struct page,
							lru);
		if (!page)
			continue;
		list_del(&page->lru);
		page_ref_add(page, FT_PIN);
		shelf->count.held--;
		ft_pool_set(FT_LENT, page_to_pfn(page), true);
		owner->next = colour + 1;
		break;
	}
	spin_unlock(&ft_pool_lock);
	return page;
}

/* With no @owner, to anyone. */
bool ft_pool_is_lent_to(unsigned long pfn, const struct ft_owner *owner)
{
	return ft_pool_is(FT_LENT, pfn) && (!owner || test_bit(ft_colour_of(pfn), owner->colours));
}

/* Of a lent page: its borrower has let go of it. */
bool ft_pool_is_dead(const struct page *page)
{
	return page_count(page) == FT_PIN;
}

/*
 * Makes a lent page a stray, with no line left in the cache for the colour's
 * next owner. With @dead_only, only one that its borrower has let go of.
 */
bool ft_pool_end_loan(unsigned long pfn, bool dead_only)
{
	struct page *page = pfn_to_page(pfn);
	bool ended;

	spin_lock(&ft_pool_lock);
	ended = ft_pool_is(FT_LENT, pfn) && (!dead_only || ft_pool_is_dead(page));
	if (ended) {
		if (dead_only)
			clear_highpage(page);
		clflush_cache_range(page_address(page), PAGE_SIZE);
		ft_pool_set(FT_LENT, pfn, false);
		ft_pool_set(FT_STRAY, pfn, true);
	}
	spin_unlock(&ft_pool_lock);
	if (ended)
		ft_pool_unpin(page);
	return ended;
}

/* Queues a page that may be about to die, if it is lent. Takes no lock, so any context will do. */
void ft_pool_hint(unsigned long pfn)
{
	unsigned int colour = ft_colour_of(pfn);
	struct ft_hint *hint;

	if (!ft_pool_is(FT_LENT, pfn))
		return;
	hint = ft_pool_section(pfn)->hints;
	hint += ft_pool_bit(pfn) / ft_colour_total * ft_colour_reserved + colour;
	if (!xchg(&hint->page, pfn_to_page(pfn)))
		llist_add(&hint->node, &ft_shelves[colour].hints);
}

/* The page comes with no reference, and may no longer be lent. */
struct page *ft_pool_next_hint(unsigned int colour)
{
	struct ft_shelf *shelf = &ft_shelves[colour];
	struct llist_node *node;

	if (!READ_ONCE(shelf->earlier) && llist_empty(&shelf->hints))
		return NULL;
	spin_lock(&ft_pool_lock);
	node = shelf->earlier ?: llist_del_all(&shelf->hints);
	WRITE_ONCE(shelf->earlier, node ? node->next : NULL);
	spin_unlock(&ft_pool_lock);
	return node ? xchg(&llist_entry(node, struct ft_hint, node)->page, NULL) : NULL;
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

/*
 * Whether a huge-page pool exists. A huge page begins with colour 0, so its first
 * page is a stray. PageHuge() only reads, and allows a page with no reference.
 */
bool ft_pool_has_huge_stray(void)
{
	struct page *page;

	for (unsigned long pfn = 0; (page = ft_pool_next(FT_STRAY, &pfn));
	     pfn = ALIGN(pfn + 1, PTRS_PER_PTE))
		if (PageHuge(page))
			return true;
	return false;
}
