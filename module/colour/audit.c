// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the page tables of coloured processes and regions. Probes colour the
 * pages that arrive by known paths; this finds those that came by any other.
 */
#include <linux/ktime.h>

#include "colour.h"

/* An audit begins each second, or less often if it would take over a twentieth of a CPU. */
#define FT_AUDIT_PERIOD_NS NSEC_PER_SEC
#define FT_AUDIT_REST 20

static unsigned long ft_audits;

static bool ft_audit_is_off_colour(unsigned long frame, const struct ft_owner *owner)
{
	return frame != FT_ABSENT && frame != FT_ELSEWHERE && !ft_pool_is_lent_to(frame, owner);
}

/*
 * The process runs meanwhile, so a page may be unmapped and taken back between
 * the two looks at the table and at the pool. Only one that is still mapped
 * afterwards, and still not lent, is off colour.
 */
static bool ft_audit_table(struct mm_struct *mm, unsigned long start, unsigned long count,
			   const struct ft_owner *owner)
{
	static unsigned long frames[PTRS_PER_PTE]; /* under ft_colour_lock */
	unsigned long again;

	ft_table_read(mm, start, count, frames);
	for (unsigned long i = 0; i < count; i++) {
		if (!ft_audit_is_off_colour(frames[i], owner))
			continue;
		ft_table_read(mm, start + i * PAGE_SIZE, 1, &again);
		if (again == frames[i] && ft_audit_is_off_colour(again, owner))
			return false;
	}
	return true;
}

/* The colours that @vma was promised, or NULL. ft_colour_lock keeps an owner from being freed. */
static const struct ft_owner *ft_audit_promise(struct ft_space *space, struct vm_area_struct *vma)
{
	struct ft_borrower *borrower = ft_region_borrower(vma) ?: &space->borrower;

	if (!ft_remap_covers(vma))
		return NULL;
	/* A promise is made after the owner is set. */
	return smp_load_acquire(&borrower->promised) ? borrower->owner : NULL;
}

/* Checks the next page table, with mmap_lock held. False once there is none. */
static bool ft_audit_step(struct ft_space *space)
{
	struct vm_area_struct *vma = find_vma(space->mm, space->audited);
	const struct ft_owner *owner = vma ? ft_audit_promise(space, vma) : NULL;
	unsigned long start;

	if (!owner) {
		space->audited = vma ? vma->vm_end : 0;
		return vma;
	}
	start = max(space->audited, vma->vm_start);
	space->audited = pmd_addr_end(start, vma->vm_end);
	if (ft_audit_table(space->mm, start, (space->audited - start) / PAGE_SIZE, owner))
		space->audited = ft_table_skip(space->mm, space->audited, vma->vm_end);
	else
		ft_space_break(space, "the audit found a page off colour");
	return true;
}

/*
 * The process never waits for more than one table, and we never wait for it. If
 * it has its lock, the next audit goes on from the same address.
 */
static void ft_audit_space(struct ft_space *space)
{
	if (READ_ONCE(space->forking))
		return;
	for (bool more = true; more && !READ_ONCE(space->broken) && ft_table_trylock(space->mm);) {
		more = ft_audit_step(space);
		mmap_read_unlock(space->mm);
		cond_resched();
	}
}

/*
 * Call with ft_colour_lock held. Does nothing until an audit is due. The rest
 * follows CPU time, or whoever loads the machine could put the next audit off.
 * The scheduler brings that time up to date at each tick, which is close enough.
 */
void ft_audit(void)
{
	u64 start = ktime_get_ns(), ran = READ_ONCE(current->se.sum_exec_runtime);
	static u64 due;

	if (start < due)
		return;
	ft_space_for_each(ft_audit_space);
	ran = READ_ONCE(current->se.sum_exec_runtime) - ran;
	due = start + max_t(u64, FT_AUDIT_PERIOD_NS, ran * FT_AUDIT_REST);
	WRITE_ONCE(ft_audits, ft_audits + 1);
}

void ft_audit_status(struct ft_report *report)
{
	ft_report_value(report, "colours.audits", READ_ONCE(ft_audits));
}
