// SPDX-License-Identifier: GPL-2.0
/* Reads page tables: no exported walker shows inaccessible pages, yet leaves absent ones alone. */
#include "colour.h"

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
 * table of one mapping. The caller holds mmap_lock, or the lock of an anon_vma
 * that lists the mapping. Either keeps free_pgtables() away. The kernel also
 * frees last-level tables without those locks, but only after an RCU grace
 * period (Documentation/mm/process_addrs.rst). The entries may change at once.
 */
void ft_table_read(struct mm_struct *mm, unsigned long address, unsigned long count,
		   unsigned long *frames)
{
	pgd_t *pgd = pgd_offset(mm, address);
	pmd_t pmd = __pmd(0);
	p4d_t *p4d;
	pud_t *pud;

	rcu_read_lock();
	p4d = pgd_none(*pgd) ? NULL : p4d_offset(pgd, address);
	pud = !p4d || p4d_none(*p4d) ? NULL : pud_offset(p4d, address);
	if (pud && !pud_none(*pud))
		pmd = pud_leaf(*pud) ? __pmd(pud_val(*pud)) : READ_ONCE(*pmd_offset(pud, address));
	for (unsigned long i = 0; i < count; i++)
		frames[i] = ft_table_frame(pmd, address + i * PAGE_SIZE);
	rcu_read_unlock();
}
