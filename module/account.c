// SPDX-License-Identifier: GPL-2.0
/* Counts what happens to each attached thread, and drives tainting from the scheduler. */
#include <linux/compat.h>
#include <linux/interrupt.h>
#include <linux/sched/task_stack.h>
#include <linux/timekeeping.h>

#include <asm/nmi.h>
#include <asm/unistd.h>

#include "event.h"
#include "hook.h"
#include "thread.h"

#define FT_IA32_NR_SCHED_YIELD 158

static bool ft_nmi_hooked;

static void ft_account_on_vector(void *data, int vector)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (!thread)
		return;
	ft_thread_count(thread, &thread->counters->interrupts, 1);
	ft_event_poll(thread);
}

/* The tracepoint fires for each handler of a shared line; count the last. */
static void ft_account_on_irq(void *data, int irq, struct irqaction *action)
{
	if (!action->next)
		ft_account_on_vector(data, irq);
}

static int ft_account_on_nmi(unsigned int type, struct pt_regs *regs)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (thread)
		ft_thread_count(thread, &thread->counters->nmis, 1);
	return NMI_DONE;
}

static void ft_account_on_fault(void *data, unsigned long address, struct pt_regs *regs,
				unsigned long error_code)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (thread)
		ft_thread_count(thread, &thread->counters->faults, 1);
}

/*
 * To the scheduler a yield looks like a preemption of user mode. It must earn
 * no extension, since the work chose it. Any entry but a system call has -1 here.
 */
static bool ft_account_yielding(void)
{
	int number = task_pt_regs(current)->orig_ax & ~__X32_SYSCALL_BIT;

	return number == (in_ia32_syscall() ? FT_IA32_NR_SCHED_YIELD : __NR_sched_yield);
}

static void ft_account_block(struct ft_thread *thread)
{
	u64 entry = READ_ONCE(thread->control->entries);

	ft_thread_count(thread, &thread->counters->blocks, 1);
	if (ft_thread_phase(thread) != FIXEDTIME_PHASE_WORK || entry == thread->violated)
		return;
	/* A thread that is held or dying has not chosen to wait. */
	if (thread->hold.queued || current->flags & (PF_EXITING | PF_SIGNALED))
		return;
	thread->violated = entry;
	ft_event_post(thread, FT_EVENT_VIOLATION, 1);
}

static void ft_account_leave(struct ft_thread *thread, bool preempt, unsigned int state)
{
	bool preempted = preempt || thread->throttle.sleeping ||
			 (state == TASK_RUNNING && !ft_account_yielding());

	if (preempted)
		thread->preempted_at = ktime_get_mono_fast_ns();
	else
		ft_account_block(thread);
	ft_event_poll(thread);
	ft_taint_leave(thread, preempted);
}

static void ft_account_resume(struct ft_thread *thread)
{
	struct fixedtime_counters *counters = thread->counters;
	int cpu = smp_processor_id(), promised = READ_ONCE(thread->exclusive_cpu);

	if (thread->cpu != cpu)
		ft_thread_count(thread, &counters->migrations, 1);
	thread->cpu = cpu;
	if (promised >= 0 && promised != cpu)
		ft_thread_break(thread);

	ft_taint_resume(thread);

	if (thread->preempted_at) {
		/* The fast clock may step back a little while timekeeping is updated. */
		s64 away = ktime_get_mono_fast_ns() - thread->preempted_at;

		ft_thread_count(thread, &counters->preemptions, 1);
		ft_thread_count(thread, &counters->preempted_ns, max_t(s64, away, 0));
		thread->preempted_at = 0;
	}
}

/*
 * Runs under the run queue's lock: nothing here may sleep, allocate or wake a
 * task. Both cleanses fall between a thread's two timestamps, so that they
 * count as time away.
 */
static noinline void ft_account_switch(bool preempt, struct task_struct *prev,
				       struct task_struct *next, unsigned int prev_state)
{
	struct ft_thread *thread = ft_thread_find(prev);

	if (thread)
		ft_account_leave(thread, preempt, prev_state);
	ft_taint_admit(next);
	thread = ft_thread_find(next);
	if (thread)
		ft_account_resume(thread);
}

/* Every switch on the machine pays for this test, and few get past it. */
static void ft_account_on_switch(void *data, bool preempt, struct task_struct *prev,
				 struct task_struct *next, unsigned int prev_state)
{
	if (__this_cpu_read(ft_tainted) ||
	    (READ_ONCE(ft_threads_attached) && (ft_thread_find(prev) || ft_thread_find(next))))
		ft_account_switch(preempt, prev, next, prev_state);
}

static struct ft_tracepoint ft_switch_hook = { "sched_switch", ft_account_on_switch };
static struct ft_tracepoint ft_fault_hook = { "page_fault_user", ft_account_on_fault };

/* Not irq_work_entry: a CPU mostly sends that to itself, so it may follow the secret. */
static struct ft_tracepoint ft_interrupt_hooks[] = {
	{ "irq_handler_entry", ft_account_on_irq },
	{ "local_timer_entry", ft_account_on_vector },
	{ "reschedule_entry", ft_account_on_vector, !IS_ENABLED(CONFIG_SMP) },
	{ "call_function_entry", ft_account_on_vector, !IS_ENABLED(CONFIG_SMP) },
	{ "call_function_single_entry", ft_account_on_vector, !IS_ENABLED(CONFIG_SMP) },
	{ "x86_platform_ipi_entry", ft_account_on_vector, true },
	{ "spurious_apic_entry", ft_account_on_vector, true },
	{ "error_apic_entry", ft_account_on_vector, true },
	{ "thermal_apic_entry", ft_account_on_vector, true },
	{ "threshold_apic_entry", ft_account_on_vector, true },
	{ "deferred_error_apic_entry", ft_account_on_vector, true },
};

static int ft_account_init(void)
{
	if (!ft_hook_tracepoint(&ft_switch_hook))
		ft_features &= ~(FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE);
	for (size_t i = 0; i < ARRAY_SIZE(ft_interrupt_hooks); i++)
		if (!ft_hook_tracepoint(&ft_interrupt_hooks[i]))
			ft_features &= ~FIXEDTIME_FEATURE_COUNTERS;
	if (ft_hook_tracepoint(&ft_fault_hook))
		ft_features |= FIXEDTIME_FEATURE_FAULTS;

	/* Every NMI, whatever its source, is offered to all local handlers. */
	ft_nmi_hooked = ft_hook_allowed("nmi") &&
			!register_nmi_handler(NMI_LOCAL, ft_account_on_nmi, 0, KBUILD_MODNAME);
	if (!ft_nmi_hooked) {
		ft_hook_missing("nmi");
		ft_features &= ~FIXEDTIME_FEATURE_COUNTERS;
	}
	return 0;
}

static void ft_account_exit(void)
{
	if (ft_nmi_hooked)
		unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
	ft_unhook_tracepoints(&ft_fault_hook, 1);
	ft_unhook_tracepoints(ft_interrupt_hooks, ARRAY_SIZE(ft_interrupt_hooks));
	/* From here on no switch would cleanse, so leave no core that needs it. */
	ft_taint_cleanse_all();
	ft_unhook_tracepoints(&ft_switch_hook, 1);
}

const struct ft_subsystem ft_account_subsystem = {
	.init = ft_account_init,
	.exit = ft_account_exit,
};
