// SPDX-License-Identifier: GPL-2.0
/* Moves the pages that a process already has onto its colours, while its threads run. */
#include <linux/delay.h>
#include <linux/highmem.h>
#include <linux/hugetlb.h>
#include <linux/migrate.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "colour.h"

/* A page may be locked, or under I/O, for a while. */
#define FT_REMAP_PASSES 8

/**
 * struct ft_sweep - one pass over an address space, a page table at a time
 * @borrower: whose mappings to visit
 * @whose: tells them from the others
 * @vma: the mapping at hand
 * @start: the first address at hand
 * @count: how many pages from there
 * @stuck: an address that this pass has left off colour, or FT_ABSENT
 * @frames: what each page maps
 * @source: for migration
 * @destination: likewise
 */
struct ft_sweep {
	struct ft_borrower *borrower;
	struct ft_borrower *(*whose)(const struct vm_area_struct *vma);
	struct vm_area_struct *vma;
	unsigned long start, count, stuck;
	unsigned long frames[PTRS_PER_PTE], source[PTRS_PER_PTE], destination[PTRS_PER_PTE];
};

/* Private mappings of ordinary memory. */
bool ft_remap_covers(const struct vm_area_struct *vma)
{
	return (vma->vm_flags & (VM_SHARED | VM_MAYWRITE)) == VM_MAYWRITE &&
	       !(vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP | VM_HUGETLB));
}

static void ft_remap_look(struct ft_sweep *sweep)
{
	ft_table_read(sweep->vma->vm_mm, sweep->start, sweep->count, sweep->frames);
}

static bool ft_remap_is_off_colour(const struct ft_sweep *sweep, unsigned long i)
{
	return sweep->frames[i] != FT_ABSENT &&
	       !ft_pool_is_lent_to(sweep->frames[i], sweep->borrower->owner);
}

/* With no flag that allows a retry, the fault never drops mmap_lock. */
static vm_fault_t ft_remap_fault(const struct ft_sweep *sweep, unsigned long i)
{
	return handle_mm_fault(sweep->vma, sweep->start + i * PAGE_SIZE,
			       FAULT_FLAG_WRITE | FAULT_FLAG_REMOTE, NULL);
}

/*
 * A write fault copies any page that is shared: with the page cache, a parent,
 * or as the zero page. Absent pages of a file are read now, so that no
 * protected call has to wait for a disk.
 */
static int ft_remap_unshare(struct ft_sweep *sweep)
{
	bool fill = sweep->vma->vm_file && vma_is_accessible(sweep->vma);

	for (unsigned long i = 0; i < sweep->count; i++) {
		vm_fault_t result;

		if (!ft_remap_is_off_colour(sweep, i) && !(fill && sweep->frames[i] == FT_ABSENT))
			continue;
		result = ft_remap_fault(sweep, i);
		/* The first may have met only a NUMA hint, and ft_remap_may_move() cannot tell. */
		if (sweep->frames[i] == FT_HUGE && !(result & VM_FAULT_ERROR))
			result = ft_remap_fault(sweep, i);
		if (result & VM_FAULT_OOM)
			return -ENOMEM;
		if (READ_ONCE(sweep->borrower->missed))
			return -ENOSPC;
		/* Past the end of the file, or a guard: no page is there, and none can come. */
		if (result & VM_FAULT_ERROR)
			sweep->frames[i] = FT_ABSENT;
	}
	return 0;
}

/* Threads that touch a page meanwhile wait on its migration entry, so no write is lost. */
static int ft_remap_migrate(struct ft_sweep *sweep, unsigned long first, unsigned long count)
{
	struct migrate_vma migration = {
		.vma = sweep->vma,
		.start = sweep->start + first * PAGE_SIZE,
		.end = sweep->start + (first + count) * PAGE_SIZE,
		.src = sweep->source,
		.dst = sweep->destination,
		.flags = MIGRATE_VMA_SELECT_SYSTEM,
	};
	int error = 0;

	if (migrate_vma_setup(&migration) || !migration.cpages)
		return 0;
	for (unsigned long i = 0; i < migration.npages; i++) {
		struct page *from = migrate_pfn_to_page(migration.src[i]), *to;

		migration.dst[i] = 0;
		if (error || !from || !(migration.src[i] & MIGRATE_PFN_MIGRATE) ||
		    !PageAnon(from) || folio_test_writeback(page_folio(from)))
			continue;
		to = ft_loan_make(sweep->borrower->owner, sweep->vma, page_to_nid(from));
		if (!to) {
			error = -ENOSPC;
			continue;
		}
		lock_page(to);
		copy_highpage(to, from);
		migration.dst[i] = migrate_pfn(page_to_pfn(to));
	}
	migrate_vma_pages(&migration);
	/* The old pages may hold keys, and are about to be anyone's. */
	for (unsigned long i = 0; i < migration.npages; i++)
		if (migration.dst[i] && migration.src[i] & MIGRATE_PFN_MIGRATE)
			clear_highpage(migrate_pfn_to_page(migration.src[i]));
	migrate_vma_finalize(&migration);
	return error;
}

/*
 * Migration moves a page for everyone who maps it, so only one that is this
 * process's alone may move. A write fault need not have made it so: it may have
 * met a NUMA hint instead, and the next pass then faults again. mmap_lock holds
 * off a fork. A sibling thread can still unmap the page, so, as in fast GUP, it
 * counts as ours only if it is mapped after we have taken a reference.
 */
static bool ft_remap_may_move(const struct ft_sweep *sweep, unsigned long i)
{
	unsigned long frame = sweep->frames[i], again;
	struct page *page = frame < FT_HUGE ? pfn_to_online_page(frame) : NULL;
	struct folio *folio = page ? page_folio(page) : NULL;
	bool alone;

	if (!folio || !folio_try_get(folio))
		return frame == FT_HUGE;
	ft_table_read(sweep->vma->vm_mm, sweep->start + i * PAGE_SIZE, 1, &again);
	alone = again == frame && page_folio(page) == folio && folio_test_anon(folio) &&
		PageAnonExclusive(page);
	/* A child that has joined another domain still has its parent's colours. */
	if (alone)
		ft_pool_end_loan(frame, false);
	folio_put(folio);
	return alone;
}

/* Migrates each run of pages that are off colour. */
static int ft_remap_move(struct ft_sweep *sweep)
{
	int error = 0;

	for (unsigned long first = 0, i = 0; i <= sweep->count && !error; i++) {
		if (i < sweep->count && ft_remap_is_off_colour(sweep, i) &&
		    ft_remap_may_move(sweep, i))
			continue;
		if (i > first)
			error = ft_remap_migrate(sweep, first, i - first);
		first = i + 1;
	}
	return error;
}

/* Looks again, but not at what proved to be no page. */
static void ft_remap_review(struct ft_sweep *sweep)
{
	DECLARE_BITMAP(void_pages, PTRS_PER_PTE);

	for (unsigned long i = 0; i < sweep->count; i++)
		__assign_bit(i, void_pages, sweep->frames[i] == FT_ABSENT);
	ft_remap_look(sweep);
	for (unsigned long i = 0; i < sweep->count; i++)
		if (test_bit(i, void_pages) && sweep->frames[i] == FT_ELSEWHERE)
			sweep->frames[i] = FT_ABSENT;
}

static int ft_remap_table(struct ft_sweep *sweep)
{
	int error;

	ft_remap_look(sweep);
	error = ft_remap_unshare(sweep);
	if (error)
		return error;
	ft_remap_review(sweep);
	error = ft_remap_move(sweep);
	if (error)
		return error;
	ft_remap_review(sweep);
	for (unsigned long i = 0; i < sweep->count; i++)
		if (ft_remap_is_off_colour(sweep, i))
			sweep->stuck = sweep->start + i * PAGE_SIZE;
	cond_resched();
	return fatal_signal_pending(current) ? -EINTR : 0;
}

static bool ft_remap_wants(const struct ft_sweep *sweep)
{
	bool wanted;

	preempt_disable();
	wanted = ft_remap_covers(sweep->vma) && sweep->whose(sweep->vma) == sweep->borrower;
	preempt_enable();
	/* An inaccessible one with no anon_vma has never had a page. Programs reserve terabytes. */
	return wanted && (sweep->vma->anon_vma || !vma_is_anonymous(sweep->vma) ||
			  vma_is_accessible(sweep->vma));
}

/* The lock is held throughout, or mremap() could carry a page to where the pass has been. */
static int ft_remap_pass(struct ft_sweep *sweep, unsigned long start, unsigned long end)
{
	VMA_ITERATOR(iterator, current->mm, start);
	int error = 0;

	if (mmap_read_lock_killable(current->mm))
		return -EINTR;
	sweep->stuck = FT_ABSENT;
	while (!error && (sweep->vma = vma_find(&iterator, end))) {
		unsigned long next = sweep->vma->vm_start;

		if (!ft_remap_wants(sweep))
			continue;
		while (!error && next < sweep->vma->vm_end) {
			sweep->start = next;
			next = pmd_addr_end(next, sweep->vma->vm_end);
			sweep->count = (next - sweep->start) / PAGE_SIZE;
			error = ft_remap_table(sweep);
		}
	}
	mmap_read_unlock(current->mm);
	return error ?: sweep->stuck == FT_ABSENT ? 0 : -EBUSY;
}

/* Colours the caller's mappings of @borrower that reach into the range. */
int ft_remap(struct ft_borrower *borrower,
	     struct ft_borrower *(*whose)(const struct vm_area_struct *vma), unsigned long start,
	     unsigned long end, unsigned long *stuck)
{
	struct ft_sweep *sweep = kvmalloc(sizeof(*sweep), GFP_KERNEL_ACCOUNT);
	int error;

	if (!sweep)
		return -ENOMEM;
	sweep->borrower = borrower;
	sweep->whose = whose;
	error = ft_remap_pass(sweep, start, end);
	for (int pass = 1; pass < FT_REMAP_PASSES && error == -EBUSY; pass++) {
		ft_gather_drain_batches();
		usleep_range(100 << pass, 200 << pass);
		error = ft_remap_pass(sweep, start, end);
	}
	*stuck = sweep->stuck;
	kvfree(sweep);
	return error;
}
