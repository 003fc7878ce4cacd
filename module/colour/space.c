// SPDX-License-Identifier: GPL-2.0
/* Knows the address spaces that have coloured pages, and tells their threads of a failure. */
#include <linux/hashtable.h>
#include <linux/irq_work.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "colour.h"
#include "event.h"

/* Read under RCU or ft_colour_lock. Adding takes the spinlock; removing takes both locks. */
static DEFINE_HASHTABLE(ft_spaces, 10);
static DEFINE_SPINLOCK(ft_spaces_lock);
static atomic_long_t ft_space_failures;
static const char *ft_space_cause;

/* Call with preemption off. The space outlives that if the caller keeps @mm in use. */
struct ft_space *ft_space_find(const struct mm_struct *mm)
{
	struct ft_space *space;

	hash_for_each_possible_rcu(ft_spaces, space, node, (unsigned long)mm, !preemptible())
		if (space->mm == mm)
			return space;
	return NULL;
}

/* Finds or makes the entry. The caller keeps @mm in use, and so the entry alive. */
struct ft_space *ft_space_enter(struct mm_struct *mm, gfp_t flags)
{
	struct ft_space *fresh = kzalloc(sizeof(*fresh), flags | __GFP_ACCOUNT), *space;

	spin_lock(&ft_spaces_lock);
	space = ft_space_find(mm);
	if (!space && fresh) {
		swap(space, fresh);
		mutex_init(&space->lock);
		mmgrab(mm);
		space->mm = mm;
		space->forking = mm != current->mm;
		hash_add_rcu(ft_spaces, &space->node, (unsigned long)mm);
	}
	spin_unlock(&ft_spaces_lock);
	kfree(fresh);
	return space;
}

/* Needs ft_colour_lock. @visit may sleep, and remove its space. */
void ft_space_for_each(void (*visit)(struct ft_space *space))
{
	struct hlist_node *next;
	struct ft_space *space;
	int bucket;

	lockdep_assert_held(&ft_colour_lock);
	hash_for_each_safe(ft_spaces, bucket, next, space, node) {
		visit(space);
		cond_resched();
	}
}

/* A thread holds its task, whose mm is only compared. */
static void ft_space_tell_threads(struct irq_work *work)
{
	struct ft_thread *thread;
	int bucket;

	pr_notice_ratelimited("a process has lost its colouring: %s\n", READ_ONCE(ft_space_cause));
	rcu_read_lock();
	preempt_disable();
	ft_thread_for_each(bucket, thread) {
		struct ft_space *space = ft_space_find(READ_ONCE(thread->task->mm));

		if (space && READ_ONCE(space->broken))
			ft_event_break(thread);
	}
	preempt_enable();
	rcu_read_unlock();
}

static DEFINE_IRQ_WORK(ft_space_teller, ft_space_tell_threads);

static bool ft_space_mark_broken(struct ft_space *space, const char *cause)
{
	if (xchg(&space->broken, true))
		return false;
	atomic_long_inc(&ft_space_failures);
	WRITE_ONCE(ft_space_cause, cause);
	return true;
}

/* Fails each later protected call of the process. Any context. */
void ft_space_break(struct ft_space *space, const char *cause)
{
	if (!ft_space_mark_broken(space, cause))
		return;
	if (in_nmi())
		irq_work_queue(&ft_space_teller);
	else
		ft_space_tell_threads(NULL);
}

/* The barrier pairs with ft_process_remap(): it sees the miss, or we see the promise. */
static bool ft_space_miss_breaks(struct ft_space *space)
{
	smp_store_mb(space->borrower.missed, true); /* see above */
	return READ_ONCE(space->borrower.promised);
}

/* A fault got no coloured page. That breaks a promise, or keeps one from being made. */
void ft_space_miss(struct ft_space *space, const char *cause)
{
	if (ft_space_miss_breaks(space))
		ft_space_break(space, cause);
}

/* For a cause that strikes every process. May sleep. */
void ft_space_miss_all(const char *cause)
{
	struct ft_space *space;
	bool broke = false;

	for (size_t bucket = 0; bucket < HASH_SIZE(ft_spaces); bucket++) {
		rcu_read_lock();
		hlist_for_each_entry_rcu(space, &ft_spaces[bucket], node)
			broke |= ft_space_miss_breaks(space) && ft_space_mark_broken(space, cause);
		rcu_read_unlock();
		cond_resched();
	}
	if (broke)
		ft_space_tell_threads(NULL);
}

static void ft_space_remove(struct ft_space *space)
{
	spin_lock(&ft_spaces_lock);
	hash_del_rcu(&space->node);
	spin_unlock(&ft_spaces_lock);
	ft_owner_put(space->borrower.owner);
	mmdrop(space->mm);
	kfree_rcu(space, rcu);
}

/* An address space with no user takes no more faults, so no probe can be using its owner. */
static void ft_space_remove_if_dead(struct ft_space *space)
{
	if (!atomic_read(&space->mm->mm_users))
		ft_space_remove(space);
}

/* Needs ft_colour_lock, and for @living_too that the probes are off. */
void ft_space_reap(bool living_too)
{
	ft_space_for_each(living_too ? ft_space_remove : ft_space_remove_if_dead);
	if (living_too)
		irq_work_sync(&ft_space_teller);
}

void ft_space_status(struct ft_report *report)
{
	unsigned int coloured = 0;
	struct ft_space *space;
	int bucket;

	rcu_read_lock();
	hash_for_each_rcu(ft_spaces, bucket, space, node)
		coloured += !!READ_ONCE(space->borrower.owner);
	rcu_read_unlock();
	ft_report_value(report, "colours.processes", coloured);
	ft_report_value(report, "colours.failures", atomic_long_read(&ft_space_failures));
}
