// SPDX-License-Identifier: GPL-2.0
/*
 * Lends pages, and takes back the dead ones: those that their borrower has let
 * go of. A dead page is charged to its cgroup until then, so a probe queues each
 * lent page as it is unmapped, and whoever needs memory works that queue off.
 */
#include <linux/cpuset.h>
#include <linux/highmem.h>
#include <linux/kprobes.h>
#include <linux/mempolicy.h>

#include "colour.h"

/*
 * Probes run with preemption off, so these bound their work: the hints that a
 * loan looks at, those if the pool is empty, and the pages that a full cgroup gets.
 */
#define FT_USUAL_LOOKS 8
#define FT_MOST_LOOKS 512
#define FT_RELIEF_PAGES 16

/* The lent pages that one round looks at with no hint. */
#define FT_PATROL_PAGES 512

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
 * runs out. Returns how many hints that used up.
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
		spent++;
		if (!ft_pool_is_lent_to(page_to_pfn(page), NULL))
			continue;
		if (ft_loan_reclaim(page)) {
			pages--;
		} else if (atomic_read(&page->_mapcount) < 0) {
			ft_pool_hint(page_to_pfn(page)); /* in a batch that awaits a flush */
			spent--;
		}
	}
	return spent;
}

/* Whether the kernel could fall back on @node for a page of @vma, which the caller has locked. */
static bool ft_loan_may_use(const struct vm_area_struct *vma, int node)
{
#ifdef CONFIG_NUMA
	const struct mempolicy *policy = vma->vm_policy ?: current->mempolicy;

	if (policy && policy->mode == MPOL_BIND && !node_isset(node, policy->nodes))
		return false;
#endif
	return node_isset(node, cpuset_current_mems_allowed);
}

static struct page *ft_loan_take(struct ft_owner *owner, const struct vm_area_struct *vma, int node)
{
	struct page *page = ft_pool_take(owner, node);

	for (int other = first_online_node; !page && other < MAX_NUMNODES;
	     other = next_online_node(other))
		if (other != node && ft_loan_may_use(vma, other))
			page = ft_pool_take(owner, other);
	return page;
}

/*
 * A zeroed page for @vma with a reference for the caller, who charges it as any
 * other; or NULL. @node is where the kernel put the page that this one replaces.
 * A dead page is taken back first, so that the charge does not grow while there is one.
 */
struct page *ft_loan_make(struct ft_owner *owner, const struct vm_area_struct *vma, int node)
{
	struct page *page;

	ft_loan_follow_hints(owner, 1, FT_USUAL_LOOKS);
	page = ft_loan_take(owner, vma, node);
	if (!page) {
		ft_loan_follow_hints(owner, FT_RELIEF_PAGES, FT_MOST_LOOKS);
		page = ft_loan_take(owner, vma, node);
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

/*
 * Works the queue off, so that the cost follows the pages unmapped and not those
 * lent. Others may fill the queue as fast, so it ends after a hint for each page.
 */
void ft_loan_reclaim_hinted(void)
{
	long left = totalram_pages() / ft_colour_total * ft_colour_reserved;

	for (; left > 0 && ft_loan_follow_hints(NULL, INT_MAX, FT_MOST_LOOKS);
	     left -= FT_MOST_LOOKS)
		cond_resched();
}

/*
 * Finds the dead pages whose hint came too early, or that were never mapped. It
 * looks at @all lent pages, or else at the next few. Needs ft_colour_lock.
 */
void ft_loan_reclaim_unhinted(bool all)
{
	static unsigned long pfn;
	struct page *page;

	if (all)
		pfn = 0;
	for (unsigned long seen = 0; all || seen < FT_PATROL_PAGES; seen++, pfn++) {
		page = ft_pool_next_lent(&pfn);
		if (!page) {
			pfn = 0;
			return;
		}
		/* Remapping can lend a page into the swap cache, which keeps it until we let go. */
		if (folio_test_swapcache(page_folio(page)) && !folio_mapped(page_folio(page)) &&
		    page_count(page) == GUP_PIN_COUNTING_BIAS + 1)
			ft_pool_end_loan(pfn, false);
		ft_loan_reclaim(page);
	}
}
