// SPDX-License-Identifier: GPL-2.0
/* Binds a descriptor to a thread, until exec or close, and shares two pages with it. */
#include <linux/binfmts.h>
#include <linux/mm.h>
#include <trace/events/sched.h>

#include "attach.h"
#include "event.h"
#include "hook.h"

#define FT_NEEDED_FEATURES (FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE)

static_assert(PAGE_SIZE == FIXEDTIME_PAGE_SIZE);

/* Does, with interrupts off, what the thread's next switch would have done. */
static void ft_attach_settle(void *data)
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
void ft_attach_end(struct ft_thread *thread)
{
	if (!thread->task)
		return;
	smp_call_function_single(task_cpu(thread->task), ft_attach_settle, thread, true);
	ft_thread_unpublish(thread);
}

/* The new program may be another user's, and the old pages may still be mapped somewhere. */
static void ft_attach_on_exec(void *data, struct task_struct *task, pid_t old_pid,
			      struct linux_binprm *program)
{
	struct ft_thread *thread;
	unsigned long flags;

	local_irq_save(flags);
	thread = ft_thread_find(task);
	if (thread) {
		ft_attach_settle(thread);
		ft_thread_unpublish(thread);
	}
	local_irq_restore(flags);
	ft_taint_readmit();
}

static int ft_attach_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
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
	if (error)
		return error;
	local_irq_disable();
	error = ft_thread_publish(thread);
	if (!error)
		ft_taint_start(thread);
	local_irq_enable();
	return error;
}

static int ft_attach_mmap(struct ft_thread *thread, struct vm_area_struct *vma)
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

static struct ft_tracepoint ft_exec_hook = { "sched_process_exec",
					     FT_CHECKED(sched_process_exec, ft_attach_on_exec) };

static int ft_attach_init(void)
{
	/* Accounting takes these two away again if one of its hooks is missing. */
	if (ft_hook_tracepoint(&ft_exec_hook))
		ft_features |= FIXEDTIME_FEATURE_COUNTERS;
	else
		ft_features &= ~FIXEDTIME_FEATURE_CLEANSE;
	return 0;
}

static void ft_attach_exit(void)
{
	ft_unhook_tracepoints(&ft_exec_hook, 1);
}

const struct ft_subsystem ft_attach_subsystem = {
	.init = ft_attach_init,
	.exit = ft_attach_exit,
	.ioctl = ft_attach_ioctl,
	.mmap = ft_attach_mmap,
};
