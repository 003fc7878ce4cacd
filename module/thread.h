/* SPDX-License-Identifier: GPL-2.0 */
/* The state behind one descriptor, and the thread that it is attached to. */
#ifndef FT_THREAD_H
#define FT_THREAD_H

#include <linux/hashtable.h>
#include <linux/refcount.h>

#include "fixedtime.h"
#include "nap.h"
#include "taint.h"

/**
 * struct ft_thread - one open descriptor
 * @node: in the table of attached threads, from attach until exec or close
 * @task: set once. The reference keeps a new task from reusing the address.
 * @counters: the page that the kernel writes
 * @control: the page that the thread writes; never trusted
 * @payer: the domain that opened the descriptor, and whose quotas it uses
 * @references: one for the descriptor, and one for each queued nap
 * @rcu: drops the descriptor's reference once no hook can still see it
 * @exclusive: what the exclusive ioctl holds, or NULL
 * @exclusive_cpu: the CPU that it holds, or -1
 * @hold: the sleep that hides a crash
 * @throttle: the sleep that pays for too much cleansing
 * @cpu: where the thread last ran
 * @preempted_at: when it was preempted, or 0 if it runs or sleeps
 * @overtimes: control->overtimes when last reported
 * @overruns: how many of control->overruns have been reported
 * @violated: control->entries when a violation was last reported
 * @taint: what the thread may have left on its core
 *
 * From @cpu on, only hooks that run for the thread itself, with interrupts off,
 * touch a member. The scheduler orders those across CPUs.
 */
struct ft_thread {
	struct hlist_node node;
	struct task_struct *task;
	struct fixedtime_counters *counters;
	const struct fixedtime_control *control;
	struct ft_domain payer;
	refcount_t references;
	struct rcu_head rcu;
	struct ft_exclusive *exclusive;
	int exclusive_cpu;
	struct ft_nap hold;
	struct ft_nap throttle;

	int cpu;
	u64 preempted_at;
	u64 overtimes;
	u64 overruns;
	u64 violated;
	struct ft_taint taint;
};

struct ft_thread *ft_thread_create(void);
void ft_thread_destroy(struct ft_thread *thread);
void ft_thread_put(struct ft_thread *thread);

/* Enters the current thread in the table, with interrupts off; and takes any thread out. */
int ft_thread_publish(struct ft_thread *thread);
void ft_thread_unpublish(struct ft_thread *thread);

#define FT_THREAD_BITS 12

extern DECLARE_HASHTABLE(ft_threads, FT_THREAD_BITS);

/* False only if this CPU's current task is not attached. The scheduler hook keeps it so. */
DECLARE_PER_CPU(bool, ft_thread_may_run);

/* Every switch computes this, and 32 bits take one multiplication by a constant. */
static __always_inline struct hlist_head *ft_thread_bucket(const struct task_struct *task)
{
	return &ft_threads[hash_32((unsigned long)task, FT_THREAD_BITS)];
}

/* For a task that is not running, and so cannot be attaching itself. False is certain. */
static __always_inline bool ft_thread_may_be_attached(const struct task_struct *task)
{
	/* Other tasks may come and go in the bucket, which costs at most a search. */
	return data_race(ft_thread_bucket(task)->first);
}

/* Call with preemption off; the result is valid until it is on again. Safe in an NMI. */
static __always_inline struct ft_thread *ft_thread_find(const struct task_struct *task)
{
	struct ft_thread *thread;

	hlist_for_each_entry_rcu(thread, ft_thread_bucket(task), node, !preemptible())
		if (thread->task == task)
			return thread;
	return NULL;
}

/* Visits each attached thread, inside an RCU read section; ft_thread_destroy() waits for that. */
#define ft_thread_for_each(bucket, thread) hash_for_each_rcu(ft_threads, bucket, thread, node)

/* How long ago the current thread says that its interval began. */
u64 ft_thread_elapsed_ns(const struct ft_thread *thread);

/* 0 for the attached thread, -EPERM for any other, -ENXIO if none is attached. */
int ft_thread_check_caller(const struct ft_thread *thread);

static inline u32 ft_thread_phase(const struct ft_thread *thread)
{
	return READ_ONCE(thread->control->phase);
}

/*
 * An NMI can undo a step of the sequence, but never all of them, so a reader
 * still sees it change.
 */
static inline void ft_thread_count(struct ft_thread *thread, __u64 *counter, u64 amount)
{
	WRITE_ONCE(*counter, *counter + amount);
	WRITE_ONCE(thread->counters->sequence, thread->counters->sequence + 1);
}

#endif
