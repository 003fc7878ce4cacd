// SPDX-License-Identifier: GPL-2.0
/* Finds a place where an anonymous page is mapped. The kernel's reverse walk is not exported. */
#include <linux/rmap.h>
#include <linux/sched/mm.h>

#include "colour.h"

/*
 * A folio holds no reference to its anon_vma, so this follows the rule of
 * folio_lock_anon_vma_read() in mm/rmap.c. The slab is type-safe under RCU: if
 * the folio is seen mapped inside the read section, the memory stays an
 * anon_vma until the section ends. If the folio is still mapped once the lock
 * is held, it is the same one, and anon_vma_free() waits for that lock. The
 * caller's lock on the folio keeps its mapping from changing.
 */
static struct anon_vma *ft_rmap_lock(struct folio *folio)
{
	struct anon_vma *tree = (void *)((unsigned long)folio->mapping & ~FOLIO_MAPPING_FLAGS);
	struct anon_vma *root = NULL;

	rcu_read_lock();
	if (folio_mapped(folio))
		root = READ_ONCE(tree->root);
	if (!root || !down_read_trylock(&root->rwsem)) {
		tree = NULL;
	} else if (!folio_mapped(folio)) {
		up_read(&root->rwsem);
		tree = NULL;
	}
	rcu_read_unlock();
	return tree;
}

static bool ft_rmap_maps(struct vm_area_struct *vma, struct folio *folio, unsigned long *address)
{
	unsigned long offset = folio->index - vma_start_anon_pgoff(vma), frame;

	if (offset >= vma_pages(vma))
		return false;
	*address = vma->vm_start + offset * PAGE_SIZE;
	ft_table_read(vma->vm_mm, *address, 1, &frame);
	return frame == folio_pfn(folio);
}

/*
 * @folio is locked, anonymous, small and not KSM's. Returns an address space
 * for the caller to mmdrop(), or NULL. A VMA leaves the tree before it or its
 * address space is freed, and the tree's lock holds that off.
 */
struct mm_struct *ft_rmap_find(struct folio *folio, unsigned long *address)
{
	struct anon_vma *tree = ft_rmap_lock(folio);
	struct mm_struct *mm = NULL;

	if (!tree)
		return NULL;
	for (struct rb_node *node = rb_first_cached(&tree->rb_root); node; node = rb_next(node)) {
		struct vm_area_struct *vma = rb_entry(node, struct anon_vma_chain, rb)->vma;

		if (ft_rmap_maps(vma, folio, address)) {
			mm = vma->vm_mm;
			mmgrab(mm);
			break;
		}
		cond_resched();
	}
	up_read(&tree->root->rwsem);
	return mm;
}
