// SPDX-License-Identifier: GPL-2.0
/* Colours a whole process, and the children that it forks. */
#include <linux/sched/mm.h>

#include "colour.h"

/* Whose colours a fault in @vma should get, or NULL. Call with preemption off. */
struct ft_borrower *ft_process_borrower(const struct vm_area_struct *vma)
{
	struct ft_borrower *region = ft_region_borrower(vma);
	struct ft_space *space = region ? NULL : ft_space_find(vma->vm_mm);

	return space ? &space->borrower : region;
}

/*
 * A child has no promise until it has remapped, which mends whatever was missed
 * here. The parent's reference keeps the owner alive while preemption is off.
 */
void ft_process_on_fork(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct ft_space *space;
	struct ft_owner *owner;

	if (!child->mm || child->mm == parent->mm)
		return;
	preempt_disable();
	space = ft_space_find(parent->mm);
	owner = space ? READ_ONCE(space->borrower.owner) : NULL;
	/* A child with a region has its space already. */
	space = owner ? ft_space_enter(child->mm, GFP_NOWAIT | __GFP_NOWARN)
		      : ft_space_find(child->mm);
	if (space)
		WRITE_ONCE(space->forking, false);
	if (space && owner) {
		atomic_inc(&owner->borrowers);
		WRITE_ONCE(space->borrower.owner, owner);
	}
	preempt_enable();
}

/* The space takes a reference of its own to @owner, which may be NULL. */
static void ft_process_set_owner(struct ft_space *space, struct ft_owner *owner)
{
	struct ft_owner *former = space->borrower.owner;

	if (owner)
		atomic_inc(&owner->borrowers);
	WRITE_ONCE(space->borrower.promised, false);
	WRITE_ONCE(space->borrower.missed, false);
	smp_store_release(&space->borrower.owner, owner); /* probes see a whole owner */
	if (former && former != owner)
		synchronize_rcu();
	ft_owner_put(former);
}

/* Also waits for faults that began before the probes knew the process, as it locks each VMA. */
static int ft_process_forbid_huge_pages(struct mm_struct *mm)
{
	VMA_ITERATOR(iterator, mm, 0);
	struct vm_area_struct *vma;

	if (mmap_write_lock_killable(mm))
		return -EINTR;
	mm_flags_set(MMF_DISABLE_THP_COMPLETELY, mm);
	for_each_vma(iterator, vma)
		if (ft_remap_covers(vma))
			vm_flags_clear(vma, VM_HUGEPAGE);
	mmap_write_unlock(mm);
	return 0;
}

static int ft_process_remap(struct ft_space *space, struct ft_owner *owner, unsigned long *stuck)
{
	struct ft_borrower *borrower = &space->borrower;
	int error;

	/* Threads rely on the promise, so it keeps its colours even if the user has changed. */
	if (borrower->promised)
		return READ_ONCE(borrower->missed) || READ_ONCE(space->broken) ? -EIO : 0;
	ft_process_set_owner(space, owner);
	error = ft_process_forbid_huge_pages(space->mm)
			?: ft_remap(borrower, ft_process_borrower, 0, TASK_SIZE_MAX, stuck);
	if (!error) {
		/* Pairs with ft_space_miss(): it sees the promise, or we see the miss. */
		smp_store_mb(borrower->promised, true);
		error = READ_ONCE(borrower->missed) ? -ENOSPC : 0;
	}
	/* After EBUSY the caller may free the page and ask again. */
	if (error && error != -EBUSY)
		ft_process_set_owner(space, NULL);
	return error;
}

int ft_process_colour(struct ft_owner *owner, unsigned long *stuck)
{
	struct ft_space *space;
	int error;

	space = ft_space_enter(current->mm, GFP_KERNEL);
	error = space ? mutex_lock_killable(&space->lock) : -ENOMEM;
	if (error)
		return error;
	error = ft_process_remap(space, owner, stuck);
	mutex_unlock(&space->lock);
	return error;
}
