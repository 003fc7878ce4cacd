// SPDX-License-Identifier: GPL-2.0
/* Reads page tables: no exported walker shows inaccessible pages, yet leaves absent ones alone. */
#include "colour.h"

/* The entry for @address's page table, and how much of the address space it speaks for. */
static pmd_t ft_table_find(struct mm_struct *mm, unsigned long address, unsigned long *span)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d = pgd_none(*pgd) ? NULL : p4d_offset(pgd, address);
	pud_t *pud = !p4d || p4d_none(*p4d) ? NULL : pud_offset(p4d, address);

	*span = pud ? PUD_SIZE : P4D_SIZE;
	if (!pud || pud_none(*pud))
		return __pmd(0);
	*span = PMD_SIZE;
	return pud_leaf(*pud) ? __pmd(pud_val(*pud)) : READ_ONCE(*pmd_offset(pud, address));
}

static unsigned long ft_table_frame(pmd_t pmd, unsigned long address)
{
	pte_t pte;

	if (pmd_none(pmd))
		return FT_ABSENT;
	if (!pmd_present(pmd))
		return FT_ELSEWHERE;
	if (pmd_leaf(pmd))
		return FT_HUGE;
	pte = ptep_get(pte_offset_kernel(&pmd, address));
	if (pte_none(pte))
		return FT_ABSENT;
	return pte_present(pte) ? pte_pfn(pte) : FT_ELSEWHERE;
}

/*
 * Gives the frames of @count pages from @address, which must lie in one page
 * table of one mapping. The caller holds mmap_lock, which keeps free_pgtables()
 * away. The kernel also frees last-level tables without that lock, but only after
 * an RCU grace period (Documentation/mm/process_addrs.rst). The entries may
 * change at once.
 */
void ft_table_read(struct mm_struct *mm, unsigned long address, unsigned long count,
		   unsigned long *frames)
{
	unsigned long span;
	pmd_t pmd;

	rcu_read_lock();
	pmd = ft_table_find(mm, address, &span);
	for (unsigned long i = 0; i < count; i++)
		frames[i] = ft_table_frame(pmd, address + i * PAGE_SIZE);
	rcu_read_unlock();
}

/*
 * Passes over addresses that have no page table, since programs reserve
 * terabytes. It may stop early, but never goes past @end. Needs mmap_lock.
 */
unsigned long ft_table_skip(struct mm_struct *mm, unsigned long address, unsigned long end)
{
	unsigned long span;

	for (int i = 0; i < PTRS_PER_PMD && address < end; i++) {
		if (!pmd_none(ft_table_find(mm, address, &span)))
			break;
		address = ALIGN(address + 1, span);
	}
	return min(address, end);
}

/*
 * Locks another process's address space, of which the caller has only an
 * mmgrab(). exit_mmap() runs once there is no user, and takes this lock for
 * writing before it frees a VMA, a page table or an anon_vma.
 */
bool ft_table_trylock(struct mm_struct *mm)
{
	if (!mmap_read_trylock(mm))
		return false;
	if (atomic_read(&mm->mm_users))
		return true;
	mmap_read_unlock(mm);
	return false;
}
