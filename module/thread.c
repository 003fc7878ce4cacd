// SPDX-License-Identifier: GPL-2.0
/* Keeps the state behind each descriptor, and the table of attached threads. */
#include <linux/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/time_namespace.h>

#include "quota.h"
#include "thread.h"
#include "x86.h"

/* Read under RCU. The lock is raw because a tracepoint takes it. */
DEFINE_HASHTABLE(ft_threads, FT_THREAD_BITS);
DEFINE_PER_CPU(bool, ft_thread_may_run);
static unsigned int ft_threads_attached;
static DEFINE_RAW_SPINLOCK(ft_threads_lock);

int ft_thread_check_caller(const struct ft_thread *thread)
{
	if (hlist_unhashed_lockless(&thread->node))
		return -ENXIO;
	return READ_ONCE(thread->task) == current ? 0 : -EPERM;
}

/* A start in the future, whether a lie or a skewed TSC, counts as now. */
u64 ft_thread_elapsed_ns(const struct ft_thread *thread)
{
	const struct fixedtime_control *control = thread->control;
	u64 start = READ_ONCE(control->start), now;
	struct timespec64 time;

	if (READ_ONCE(control->clock) == FIXEDTIME_CLOCK_TSC) {
		now = ft_x86_ticks();
		return now > start ? ft_x86_ticks_to_ns(now - start) : 0;
	}
	ktime_get_ts64(&time);
	timens_add_monotonic(&time);
	now = timespec64_to_ns(&time);
	return now > start ? now - start : 0;
}

void ft_thread_put(struct ft_thread *thread)
{
	if (!refcount_dec_and_test(&thread->references))
		return;
	if (thread->task)
		put_task_struct(thread->task);
	free_page((unsigned long)thread->counters);
	free_page((unsigned long)thread->control);
	kfree(thread);
}

struct ft_thread *ft_thread_create(void)
{
	struct ft_thread *thread = kzalloc(sizeof(*thread), GFP_KERNEL_ACCOUNT);
	int error = -ENOMEM;

	if (!thread)
		return ERR_PTR(error);
	refcount_set(&thread->references, 1);
	thread->exclusive_cpu = -1;
	thread->payer = ft_domain_of(current);
	thread->counters = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	thread->control = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	if (thread->counters && thread->control)
		error = ft_quota_open(thread->payer);
	if (error) {
		ft_thread_put(thread);
		return ERR_PTR(error);
	}
	return thread;
}

static void ft_thread_put_rcu(struct rcu_head *rcu)
{
	ft_thread_put(container_of(rcu, struct ft_thread, rcu));
}

void ft_thread_destroy(struct ft_thread *thread)
{
	ft_quota_close(thread->payer);
	if (thread->task)
		call_rcu(&thread->rcu, ft_thread_put_rcu);
	else
		ft_thread_put(thread);
}

int ft_thread_publish(struct ft_thread *thread)
{
	int error = -EBUSY;

	raw_spin_lock(&ft_threads_lock);
	if (!thread->task && !ft_thread_find(current)) {
		thread->cpu = smp_processor_id();
		WRITE_ONCE(thread->task, get_task_struct(current));
		hlist_add_head_rcu(&thread->node, ft_thread_bucket(current));
		__this_cpu_write(ft_thread_may_run, true);
		WRITE_ONCE(ft_threads_attached, ft_threads_attached + 1);
		error = 0;
	}
	raw_spin_unlock(&ft_threads_lock);
	return error;
}

void ft_thread_unpublish(struct ft_thread *thread)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&ft_threads_lock, flags);
	if (hash_hashed(&thread->node)) {
		hash_del_rcu(&thread->node);
		WRITE_ONCE(ft_threads_attached, ft_threads_attached - 1);
	}
	raw_spin_unlock_irqrestore(&ft_threads_lock, flags);
}

static void ft_thread_exit(void)
{
	rcu_barrier();
}

static void ft_thread_status(struct ft_report *report)
{
	ft_report_value(report, "threads", READ_ONCE(ft_threads_attached));
}

const struct ft_subsystem ft_thread_subsystem = {
	.exit = ft_thread_exit,
	.status = ft_thread_status,
};
