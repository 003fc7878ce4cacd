// SPDX-License-Identifier: GPL-2.0
/* Knows which address spaces are coloured, and tells their threads when that fails. */
#include <linux/hashtable.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "colour.h"
#include "thread.h"

/**
 * struct ft_process - an address space that is, or was once, coloured
 * @node: in ft_processes, for as long as @mm has users
 * @mm: the reference keeps a new one from reusing the address
 * @borrower: its colours
 * @lock: serialises remapping
 * @rcu: frees it
 */
struct ft_process {
	struct hlist_node node;
	struct mm_struct *mm;
	struct ft_borrower borrower;
	struct mutex lock; /* see above */
	struct rcu_head rcu;
};

/* Read under RCU. */
static DEFINE_HASHTABLE(ft_processes, 10);
static DEFINE_SPINLOCK(ft_processes_lock);
static unsigned int ft_process_count;
static atomic_long_t ft_process_failures;

static struct ft_process *ft_process_find(const struct mm_struct *mm)
{
	struct ft_process *process;

	hash_for_each_possible_rcu(ft_processes, process, node, (unsigned long)mm, !preemptible())
		if (process->mm == mm)
			return process;
	return NULL;
}

struct ft_borrower *ft_process_borrower(const struct mm_struct *mm)
{
	struct ft_process *process = ft_process_find(mm);

	return process ? &process->borrower : NULL;
}

/* Finds or makes the entry. The caller keeps @mm in use, and so the entry alive. */
static struct ft_process *ft_process_enter(struct mm_struct *mm, gfp_t flags)
{
	struct ft_process *fresh = kzalloc(sizeof(*fresh), flags | __GFP_ACCOUNT), *process;

	spin_lock(&ft_processes_lock);
	process = ft_process_find(mm);
	if (!process && fresh) {
		swap(process, fresh);
		mutex_init(&process->lock);
		mmgrab(mm);
		process->mm = mm;
		hash_add_rcu(ft_processes, &process->node, (unsigned long)mm);
		ft_process_count++;
	}
	spin_unlock(&ft_processes_lock);
	kfree(fresh);
	return process;
}

/* A child has no promise until it has remapped, which mends whatever was missed here. */
void ft_process_on_fork(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct ft_borrower *borrower;
	struct ft_process *process;
	struct ft_owner *owner;

	if (!child->mm || child->mm == parent->mm)
		return;
	preempt_disable();
	borrower = ft_process_borrower(parent->mm);
	owner = borrower ? READ_ONCE(borrower->owner) : NULL;
	process = owner ? ft_process_enter(child->mm, GFP_NOWAIT | __GFP_NOWARN) : NULL;
	if (process) {
		atomic_inc(&owner->borrowers);
		WRITE_ONCE(process->borrower.owner, owner);
	}
	preempt_enable();
}

/* Consumes the reference to @owner, which may be NULL. */
static void ft_process_set_owner(struct ft_process *process, struct ft_owner *owner)
{
	struct ft_owner *former = process->borrower.owner;

	WRITE_ONCE(process->borrower.promised, false);
	WRITE_ONCE(process->borrower.missed, false);
	smp_store_release(&process->borrower.owner, owner); /* probes see a whole owner */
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

/* Consumes the reference to @owner. */
static int ft_process_remap(struct ft_process *process, struct ft_owner *owner,
			    unsigned long *stuck)
{
	struct ft_borrower *borrower = &process->borrower;
	int error;

	/* Threads rely on the promise, so it keeps its colours even if the user has changed. */
	if (borrower->promised) {
		ft_owner_put(owner);
		return READ_ONCE(borrower->missed) ? -EIO : 0;
	}
	ft_process_set_owner(process, owner);
	error = ft_process_forbid_huge_pages(process->mm)
			?: ft_remap(borrower, 0, TASK_SIZE_MAX, stuck);
	if (!error) {
		/* Pairs with ft_process_fail(): it sees the promise, or we see the miss. */
		smp_store_mb(borrower->promised, true);
		error = READ_ONCE(borrower->missed) ? -ENOSPC : 0;
	}
	/* After EBUSY the caller may free the page and ask again. */
	if (error && error != -EBUSY)
		ft_process_set_owner(process, NULL);
	return error;
}

int ft_process_colour(unsigned long *stuck)
{
	struct ft_owner *owner = ft_owner_get();
	struct ft_process *process;
	int error;

	if (IS_ERR(owner))
		return PTR_ERR(owner);
	process = ft_process_enter(current->mm, GFP_KERNEL);
	error = process ? mutex_lock_killable(&process->lock) : -ENOMEM;
	if (error) {
		ft_owner_put(owner);
		return error;
	}
	error = ft_process_remap(process, owner, stuck);
	mutex_unlock(&process->lock);
	return error;
}

static void ft_process_break(struct ft_process *process, const char *cause)
{
	struct task_struct *leader, *task;

	/* The exchange is a full barrier; see ft_process_remap(). */
	if (xchg(&process->borrower.missed, true) || !READ_ONCE(process->borrower.promised))
		return;
	atomic_long_inc(&ft_process_failures);
	pr_notice_ratelimited("a process has lost its colouring: %s\n", cause);
	/* clang-format off */
	for_each_process_thread(leader, task) {
		struct ft_thread *thread = ft_thread_find(task);

		if (thread && READ_ONCE(task->mm) == process->mm)
			ft_thread_break(thread);
	}
	/* clang-format on */
}

/* Fails the process of @mm, or with NULL all of them. Any context but an NMI. */
void ft_process_fail(const struct mm_struct *mm, const char *cause)
{
	struct ft_process *process;
	int bucket;

	rcu_read_lock();
	preempt_disable();
	hash_for_each_rcu(ft_processes, bucket, process, node)
		if (!mm || process->mm == mm)
			ft_process_break(process, cause);
	preempt_enable();
	rcu_read_unlock();
}

/* Under ft_colour_lock, so nothing else removes entries. @living_too needs the probes off. */
void ft_process_reap(bool living_too)
{
	struct ft_process *process;
	int bucket;

	rcu_read_lock();
	spin_lock(&ft_processes_lock);
	hash_for_each_rcu(ft_processes, bucket, process, node) {
		if (!living_too && atomic_read(&process->mm->mm_users))
			continue;
		hash_del_rcu(&process->node);
		ft_process_count--;
		ft_owner_put(process->borrower.owner);
		mmdrop(process->mm);
		kfree_rcu(process, rcu);
	}
	spin_unlock(&ft_processes_lock);
	rcu_read_unlock();
}

void ft_process_status(struct ft_report *report)
{
	ft_report_value(report, "colours.processes", READ_ONCE(ft_process_count));
	ft_report_value(report, "colours.failures", atomic_long_read(&ft_process_failures));
}
