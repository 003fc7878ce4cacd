// SPDX-License-Identifier: GPL-2.0
/* Binds descriptors to threads, and shares two pages with each. */
#include <linux/binfmts.h>
#include <linux/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "event.h"
#include "hook.h"
#include "quota.h"
#include "thread.h"

#define FT_NEEDED_FEATURES (FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE)

static_assert(PAGE_SIZE == FIXEDTIME_PAGE_SIZE);

/* Read under RCU. The lock is raw because a tracepoint takes it. */
DEFINE_HASHTABLE(ft_threads, FT_THREAD_BITS);
unsigned int ft_threads_attached;
static DEFINE_RAW_SPINLOCK(ft_threads_lock);

int ft_thread_check_caller(const struct ft_thread *thread)
{
	if (hlist_unhashed_lockless(&thread->node))
		return -ENXIO;
	return READ_ONCE(thread->task) == current ? 0 : -EPERM;
}

void ft_thread_break(struct ft_thread *thread)
{
	if (xchg(&thread->counters->broken, 1))
		return;
	WRITE_ONCE(thread->counters->sequence, thread->counters->sequence + 1);
	ft_event_post(thread, FT_EVENT_BROKEN, 1);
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
	thread->payer = ft_quota_payer();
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

static int ft_thread_publish(struct ft_thread *thread)
{
	int error = -EBUSY;

	raw_spin_lock_irq(&ft_threads_lock);
	if (!thread->task && !ft_thread_find(current)) {
		ft_taint_start(thread);
		thread->cpu = smp_processor_id();
		WRITE_ONCE(thread->task, get_task_struct(current));
		hash_add_rcu(ft_threads, &thread->node, (unsigned long)current);
		WRITE_ONCE(ft_threads_attached, ft_threads_attached + 1);
		error = 0;
	}
	raw_spin_unlock_irq(&ft_threads_lock);
	return error;
}

static void ft_thread_unpublish(struct ft_thread *thread)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&ft_threads_lock, flags);
	if (hash_hashed(&thread->node)) {
		hash_del_rcu(&thread->node);
		WRITE_ONCE(ft_threads_attached, ft_threads_attached - 1);
	}
	raw_spin_unlock_irqrestore(&ft_threads_lock, flags);
}

/* Does, with interrupts off, what the thread's next switch would have done. */
static void ft_thread_settle(void *data)
{
	struct ft_thread *thread = data;

	if (ft_thread_find(current) != thread)
		return;
	ft_taint_settle(thread);
	ft_event_poll(thread);
}

/*
 * Nothing maps the control page any more. So if the thread is not found
 * running, it has been switched out since its last write, and is settled.
 */
void ft_thread_detach(struct ft_thread *thread)
{
	if (!thread->task)
		return;
	smp_call_function_single(task_cpu(thread->task), ft_thread_settle, thread, true);
	ft_thread_unpublish(thread);
}

/* The new program may be another user's, and the old pages may still be mapped somewhere. */
static void ft_thread_on_exec(void *data, struct task_struct *task, pid_t old_pid,
			      struct linux_binprm *program)
{
	struct ft_thread *thread;
	unsigned long flags;

	local_irq_save(flags);
	thread = ft_thread_find(task);
	if (thread) {
		ft_thread_settle(thread);
		ft_thread_unpublish(thread);
	}
	ft_taint_admit(task);
	local_irq_restore(flags);
}

static int ft_thread_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	int error;

	if (command != FIXEDTIME_IOC_ATTACH)
		return -ENOIOCTLCMD;
	error = ft_request_read_bare(argument);
	if (error)
		return error;
	if ((ft_features & FT_NEEDED_FEATURES) != FT_NEEDED_FEATURES)
		return -EOPNOTSUPP;

	for (size_t i = 0; ft_subsystems[i] && !error; i++)
		if (ft_subsystems[i]->attach)
			error = ft_subsystems[i]->attach(thread);
	return error ?: ft_thread_publish(thread);
}

static int ft_thread_mmap(struct ft_thread *thread, struct vm_area_struct *vma)
{
	const void *page;
	int error;

	if (vma->vm_pgoff == FIXEDTIME_MMAP_COUNTERS >> PAGE_SHIFT)
		page = thread->counters;
	else if (vma->vm_pgoff == FIXEDTIME_MMAP_CONTROL >> PAGE_SHIFT)
		page = thread->control;
	else
		return -ENOIOCTLCMD;

	error = ft_thread_check_caller(thread);
	if (error)
		return error;
	if (vma_pages(vma) != 1 || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (page == thread->counters) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vm_flags_clear(vma, VM_MAYEXEC);
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	return vm_insert_page(vma, vma->vm_start, virt_to_page(page));
}

static struct ft_tracepoint ft_exec_hook = { "sched_process_exec", ft_thread_on_exec };

static int ft_thread_init(void)
{
	/* The other hooks that these need take them away again if they are missing. */
	if (ft_hook_tracepoint(&ft_exec_hook))
		ft_features |= FT_NEEDED_FEATURES;
	return 0;
}

static void ft_thread_exit(void)
{
	ft_unhook_tracepoints(&ft_exec_hook, 1);
	rcu_barrier();
}

static void ft_thread_status(struct ft_report *report)
{
	ft_report_value(report, "threads", READ_ONCE(ft_threads_attached));
}

const struct ft_subsystem ft_thread_subsystem = {
	.init = ft_thread_init,
	.exit = ft_thread_exit,
	.ioctl = ft_thread_ioctl,
	.mmap = ft_thread_mmap,
	.status = ft_thread_status,
};
