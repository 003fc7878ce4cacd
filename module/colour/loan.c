// SPDX-License-Identifier: GPL-2.0
/*
 * Lends pages, and takes back the dead ones: those that their borrower has let
 * go of. A dead page is charged to its cgroup until then, so a probe queues each
 * lent page as it is unmapped, and whoever needs memory works that queue off.
 */
#include <linux/highmem.h>
#include <linux/kprobes.h>

#include "colour.h"

/*
 * Probes run with preemption off, so these bound their work: the hints that a
 * loan looks at, those if the pool is empty, and the pages that a full cgroup gets.
 */
#define FT_USUAL_LOOKS 8
#define FT_MOST_LOOKS 512
#define FT_RELIEF_PAGES 16

static int ft_loan_on_unmap(struct kprobe *probe, struct pt_regs *regs)
{
	ft_pool_hint(page_to_pfn((struct page *)regs_get_kernel_argument(regs, 0)));
	return 0;
}

struct kprobe ft_loan_probe = {
	.symbol_name = FT_REMOVE_RMAP,
	.pre_handler = ft_loan_on_unmap,
	.flags = KPROBE_FLAG_DISABLED,
};

/*
 * A dead page is still on an LRU list and charged, and a module can undo neither
 * but by freeing it. So free it, and allocate it again from this CPU's list.
 * The first test is made with no lock, and ft_pool_end_loan() repeats it.
 */
static bool ft_loan_reclaim(struct page *page)
{
	bool ended;

	if (!ft_pool_is_dead(page))
		return false;
	preempt_disable();
	ended = ft_pool_end_loan(page_to_pfn(page), true);
	if (ended)
		ft_gather_freed(page, 0, FT_GATHER_SHALLOW);
	preempt_enable();
	return ended;
}

/*
 * Follows the hints of @owner's colours in turn, or of all, until either count
 * runs out. Returns how many of them were for pages that are no longer lent.
 */
static int ft_loan_follow_hints(const struct ft_owner *owner, int pages, int looks)
{
	unsigned int colour = owner ? READ_ONCE(owner->next) : 0, empty = 0;
	int spent = 0;

	for (; pages && looks && empty < ft_colour_reserved; colour++) {
		struct page *page = NULL;

		colour %= ft_colour_reserved;
		if (!owner || test_bit(colour, owner->colours))
			page = ft_pool_next_hint(colour);
		empty = page ? 0 : empty + 1;
		if (!page)
			continue;
		looks--;
		if (!ft_pool_is_lent_to(page_to_pfn(page), NULL))
			spent++;
		else if (ft_loan_reclaim(page))
			pages--;
		else if (atomic_read(&page->_mapcount) < 0)
			ft_pool_hint(page_to_pfn(page)); /* in a batch that awaits a flush */
	}
	return spent;
}

/*
 * A zeroed page with a reference for the caller, who charges it as any other; or
 * NULL. A dead page goes first, so that the charge does not grow while there is one.
 */
struct page *ft_loan_make(struct ft_owner *owner)
{
	struct page *page;

	ft_loan_follow_hints(owner, 1, FT_USUAL_LOOKS);
	page = ft_pool_take(owner);
	if (!page) {
		ft_loan_follow_hints(owner, FT_RELIEF_PAGES, FT_MOST_LOOKS);
		page = ft_pool_take(owner);
	}
	if (page)
		clear_highpage(page);
	return page;
}

/* For a task whose cgroup is full. The kernel tries its charge again after each reclaim. */
void ft_loan_relieve(void)
{
	ft_loan_follow_hints(NULL, FT_RELIEF_PAGES, FT_MOST_LOOKS);
}

/* Looks at every lent page, and so finds those whose hint came too early. May sleep. */
void ft_loan_reclaim_all(void)
{
	struct page *page;

	for (unsigned long pfn = 0; (page = ft_pool_next_lent(&pfn)); pfn++) {
		/* Remapping can lend a page into the swap cache, which keeps it until we let go. */
		if (folio_test_swapcache(page_folio(page)) && !folio_mapped(page_folio(page)) &&
		    page_count(page) == GUP_PIN_COUNTING_BIAS + 1)
			ft_pool_end_loan(pfn, false);
		ft_loan_reclaim(page);
	}
	/* Spent hints would use up the looks of a later loan. */
	while (ft_loan_follow_hints(NULL, 1, FT_MOST_LOOKS) > FT_MOST_LOOKS / 2)
		cond_resched();
}
