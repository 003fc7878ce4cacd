// SPDX-License-Identifier: GPL-2.0
/* Counts what happens to each attached thread, and drives tainting from the scheduler. */
#include <linux/compat.h>
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/sched/task_stack.h>
#include <linux/timekeeping.h>
#include <trace/events/irq.h>
#include <trace/events/sched.h>

#include <asm/apic.h>
#include <asm/hypervisor.h>
#include <asm/irq_vectors.h>
#include <asm/nmi.h>
#include <asm/unistd.h>

#include "cleanse.h"
#include "event.h"
#include "hook.h"
#include "thread.h"

#define FT_IA32_NR_SCHED_YIELD 158

/* A self-IPI shows as pending within a few reads of the APIC. */
#define FT_IPI_POLLS 64

/**
 * struct ft_arrival - what a switch leaves to be done once the run queue is unlocked
 * @work: does it
 * @due: it has not been done
 */
struct ft_arrival {
	struct irq_work work;
	bool due;
};

static DEFINE_PER_CPU(struct ft_arrival, ft_arrivals);
static atomic64_t ft_cleanses_under_lock;
static bool ft_nmi_hooked;

/* Comes after the cleanse, if there is one, so that its length counts as time away. */
static void ft_account_time_away(struct ft_thread *thread)
{
	s64 away;

	if (!thread || !thread->preempted_at)
		return;
	/* The fast clock may step back a little while timekeeping is updated. */
	away = ktime_get_mono_fast_ns() - thread->preempted_at;
	ft_thread_count(thread, &thread->counters->preemptions, 1);
	ft_thread_count(thread, &thread->counters->preempted_ns, max_t(s64, away, 0));
	thread->preempted_at = 0;
}

static void ft_account_arrive(struct irq_work *work)
{
	if (!this_cpu_xchg(ft_arrivals.due, false))
		return;
	ft_cleanse();
	ft_account_time_away(ft_thread_find(current));
}

/* An IPI can overtake the cleanse's own, and start a performance counter. So cleanse first. */
static void ft_account_on_vector(void *data, int vector)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (unlikely(__this_cpu_read(ft_arrivals.due)))
		ft_account_arrive(NULL);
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

static bool ft_account_leave(struct ft_thread *thread, bool preempt, unsigned int state)
{
	bool preempted = preempt || thread->throttle.sleeping ||
			 (state == TASK_RUNNING && !ft_account_yielding());

	if (preempted)
		thread->preempted_at = ktime_get_mono_fast_ns();
	else
		ft_account_block(thread);
	ft_event_poll(thread);
	return ft_taint_leave(thread, preempted);
}

static void ft_account_resume(struct ft_thread *thread)
{
	struct fixedtime_counters *counters = thread->counters;
	int cpu = smp_processor_id(), promised = READ_ONCE(thread->exclusive_cpu);

	if (thread->cpu != cpu)
		ft_thread_count(thread, &counters->migrations, 1);
	thread->cpu = cpu;
	if (promised >= 0 && promised != cpu)
		ft_event_break(thread);

	ft_taint_resume(thread);
}

/*
 * Leaves the cleanse to an interrupt that this CPU sends itself. Interrupts stay
 * off until finish_task_switch() unlocks the run queue, and a pending one is
 * taken there, before the next task can reach user mode, a guest or another
 * switch. So false is returned unless the APIC shows it pending.
 */
static bool ft_account_defer_cleanse(void)
{
	struct ft_arrival *arrival = this_cpu_ptr(&ft_arrivals);

	if (!boot_cpu_has(X86_FEATURE_APIC))
		return false;
	irq_work_queue(&arrival->work);
	for (int i = 0; i < FT_IPI_POLLS && !arrival->due; i++)
		arrival->due = apic->read(APIC_IRR + IRQ_WORK_VECTOR / 32 * 0x10) &
			       BIT(IRQ_WORK_VECTOR % 32);
	return arrival->due;
}

/*
 * A task's performance counters start before the run queue is unlocked, and would
 * count the cleanse's misses, which its pad does not hide. The task is current on
 * its run queue by now, so a counter that is opened later needs an IPI to start
 * (perf_install_in_context()). Linux 6.1 has an array here, and later ones a pointer.
 */
static bool ft_account_is_counted(struct task_struct *task)
{
	return memchr_inv(&task->perf_event_ctxp, 0, sizeof(task->perf_event_ctxp));
}

/* Runs under the run queue's lock: nothing here may sleep, allocate or wake a task. */
static noinline __noclone void ft_account_switch(void *data, bool preempt, struct task_struct *prev,
						 struct task_struct *next, unsigned int prev_state)
{
	struct ft_thread *thread = ft_thread_find(prev);
	bool cleanse = thread && ft_account_leave(thread, preempt, prev_state);

	cleanse |= ft_taint_admit(next);
	thread = ft_thread_find(next);
	__this_cpu_write(ft_thread_may_run, !!thread);
	if (thread)
		ft_account_resume(thread);
	if (cleanse) {
		if (!ft_account_is_counted(next) && ft_account_defer_cleanse())
			return;
		atomic64_inc(&ft_cleanses_under_lock);
		ft_cleanse();
	}
	ft_account_time_away(thread);
}

/*
 * Every switch on the machine pays for this test, and few get past it. It hands
 * its arguments on as they are, to a function with no clone, so that none is moved.
 */
static notrace void ft_account_on_switch(void *data, bool preempt, struct task_struct *prev,
					 struct task_struct *next, unsigned int prev_state)
{
	if (__this_cpu_read(ft_thread_may_run) || !ft_taint_plainly_admits(next) ||
	    ft_thread_may_be_attached(next))
		ft_account_switch(data, preempt, prev, next, prev_state);
}

static struct ft_tracepoint ft_switch_hook = { "sched_switch",
					       FT_CHECKED(sched_switch, ft_account_on_switch) };
static struct ft_tracepoint ft_fault_hook = { "page_fault_user", ft_account_on_fault };

/* Not irq_work_entry: a CPU mostly sends that to itself, so it may follow the secret. */
static struct ft_tracepoint ft_interrupt_hooks[] = {
	{ "irq_handler_entry", FT_CHECKED(irq_handler_entry, ft_account_on_irq) },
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

static int ft_account_on_hyperv(struct kprobe *probe, struct pt_regs *regs)
{
	ft_account_on_vector(NULL, 0);
	return 0;
}

/* Hyper-V's timer and its devices have vectors of their own, with no tracepoint. */
static struct kprobe ft_hyperv_probes[] = {
	{ .symbol_name = "__sysvec_hyperv_stimer0", .pre_handler = ft_account_on_hyperv },
	{ .symbol_name = "__sysvec_hyperv_callback", .pre_handler = ft_account_on_hyperv },
};

static size_t ft_hyperv_hooked;

/* On any other machine the probes never fire, and so are not missed. */
static void ft_account_hook_hyperv(void)
{
	for (; ft_hyperv_hooked < ARRAY_SIZE(ft_hyperv_probes); ft_hyperv_hooked++) {
		if (!register_kprobe(&ft_hyperv_probes[ft_hyperv_hooked]))
			continue;
		if (IS_ENABLED(CONFIG_HYPERV) && hypervisor_is_type(X86_HYPER_MS_HYPERV)) {
			ft_hook_missing(ft_hyperv_probes[ft_hyperv_hooked].symbol_name);
			ft_features &= ~FIXEDTIME_FEATURE_COUNTERS;
		}
		return;
	}
}

static int ft_account_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(ft_arrivals, cpu).work = IRQ_WORK_INIT_HARD(ft_account_arrive);
	if (!ft_hook_tracepoint(&ft_switch_hook))
		ft_features &= ~(FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE);
	for (size_t i = 0; i < ARRAY_SIZE(ft_interrupt_hooks); i++)
		if (!ft_hook_tracepoint(&ft_interrupt_hooks[i]))
			ft_features &= ~FIXEDTIME_FEATURE_COUNTERS;
	ft_account_hook_hyperv();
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
	int cpu;

	if (ft_nmi_hooked)
		unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
	while (ft_hyperv_hooked)
		unregister_kprobe(&ft_hyperv_probes[--ft_hyperv_hooked]);
	ft_unhook_tracepoints(&ft_fault_hook, 1);
	ft_unhook_tracepoints(ft_interrupt_hooks, ARRAY_SIZE(ft_interrupt_hooks));
	/* From here on no switch would cleanse, so leave no core that needs it. */
	ft_taint_cleanse_all();
	ft_unhook_tracepoints(&ft_switch_hook, 1);
	for_each_possible_cpu(cpu)
		irq_work_sync(&per_cpu(ft_arrivals, cpu).work);
}

static void ft_account_status(struct ft_report *report)
{
	ft_report_value(report, "cleanse.under_lock", atomic64_read(&ft_cleanses_under_lock));
}

const struct ft_subsystem ft_account_subsystem = {
	.init = ft_account_init,
	.exit = ft_account_exit,
	.status = ft_account_status,
};
