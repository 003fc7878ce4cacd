// SPDX-License-Identifier: GPL-2.0
/* Decides when a core is cleansed, and makes the user who tainted it pay. */
#include <linux/cred.h>
#include <linux/irq_work.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "cleanse.h"
#include "quota.h"
#include "thread.h"

static unsigned int cleanse_share = 25;
FT_SETTING(cleanse_share, 1, 100, "Percent of a core that one user's cleansing may take");

enum ft_cause { FT_CAUSE_LAZY, FT_CAUSE_IMMEDIATE, FT_CAUSE_REQUESTED, FT_CAUSE_COUNT };

/**
 * struct ft_core - touched only by its own CPU, with interrupts off
 * @owner: who may see its traces; invalid, and so nobody, if two users left some
 * @payer: who is charged for removing them
 * @cleanses: by cause
 * @throttles: naps that it has imposed
 */
struct ft_core {
	struct ft_user owner;
	kuid_t payer;
	u64 cleanses[FT_CAUSE_COUNT];
	u64 throttles;
};

static DEFINE_PER_CPU(struct ft_core, ft_cores);
DEFINE_PER_CPU(bool, ft_tainted);

static struct ft_user ft_user_of(const struct task_struct *task)
{
	const struct cred *cred = rcu_dereference_sched(task->real_cred);

	return (struct ft_user){ cred->uid, cred->euid };
}

static bool ft_user_equal(struct ft_user a, struct ft_user b)
{
	return uid_eq(a.real, b.real) && uid_eq(a.effective, b.effective);
}

static void ft_taint_mark(struct ft_user user, kuid_t payer)
{
	struct ft_core *core = this_cpu_ptr(&ft_cores);

	if (__this_cpu_read(ft_tainted) && !ft_user_equal(core->owner, user))
		user = (struct ft_user){ INVALID_UID, INVALID_UID };
	__this_cpu_write(ft_tainted, true);
	core->owner = user;
	core->payer = payer;
}

static void ft_taint_cleanse(enum ft_cause cause)
{
	struct ft_core *core = this_cpu_ptr(&ft_cores);

	ft_cleanse();
	__this_cpu_write(ft_tainted, false);
	WRITE_ONCE(core->cleanses[cause], core->cleanses[cause] + 1);

	/* The scheduler bills a switch to the next task, but an ioctl to its caller. */
	if (cause != FT_CAUSE_REQUESTED)
		ft_quota_charge(FT_METER_CLEANSE, core->payer,
				ft_cleanse_pad_ns() * 100 / READ_ONCE(cleanse_share));
}

void ft_taint_admit(const struct task_struct *task)
{
	struct ft_core *core = this_cpu_ptr(&ft_cores);

	/* Idle and kernel threads observe nothing for anyone, so the taint outlives them. */
	if (__this_cpu_read(ft_tainted) && !(task->flags & PF_KTHREAD) &&
	    !ft_user_equal(core->owner, ft_user_of(task)))
		ft_taint_cleanse(FT_CAUSE_LAZY);
}

void ft_taint_start(struct ft_thread *thread)
{
	thread->taint.user = ft_user_of(current);
}

void ft_taint_settle(struct ft_thread *thread)
{
	struct ft_taint *taint = &thread->taint;
	u64 entries = READ_ONCE(thread->control->entries);

	if (entries == taint->entries && !taint->inside && !ft_thread_phase(thread))
		return;
	taint->entries = entries;
	/* If the thread has changed its user, either of the two may have left the traces. */
	ft_taint_mark(taint->user, thread->payer);
	ft_taint_mark(ft_user_of(current), thread->payer);
}

void ft_taint_leave(struct ft_thread *thread, bool preempted)
{
	u32 phase = ft_thread_phase(thread);

	/* Or a thread that naps inside one long system call would never pay. */
	if (thread->throttle.parked)
		return;
	ft_taint_settle(thread);

	/*
	 * A preemption must cost the same in the pad as in the work, or its
	 * length would tell whether the work is done. A pad that chooses to
	 * sleep tells that anyway, and can wait for another user.
	 */
	if (phase && (preempted || phase != FIXEDTIME_PHASE_PAD))
		ft_taint_cleanse(FT_CAUSE_IMMEDIATE);
}

/*
 * A cleanse is never skipped: whoever can preempt a thread could then expose
 * it. A user who is over the quota sleeps instead.
 */
static void ft_taint_throttle(struct irq_work *work)
{
	struct ft_thread *thread = ft_thread_find(current);
	ktime_t due = thread ? ft_quota_due(FT_METER_CLEANSE, thread->payer) : 0;

	if (due && ft_nap_queue(thread, &thread->throttle, due, TASK_KILLABLE))
		this_cpu_inc(ft_cores.throttles);
}

static DEFINE_PER_CPU(struct irq_work, ft_throttle_work);

void ft_taint_resume(struct ft_thread *thread)
{
	thread->taint.user = ft_user_of(thread->task);
	thread->taint.inside = ft_thread_phase(thread);
	thread->throttle.parked = thread->throttle.queued;

	/* Queueing a nap may allocate on a debug kernel, so leave the run queue's lock first. */
	if (ft_features & FIXEDTIME_FEATURE_SLEEP && !thread->throttle.queued &&
	    ft_quota_due(FT_METER_CLEANSE, thread->payer))
		irq_work_queue(this_cpu_ptr(&ft_throttle_work));
}

/* The throttle for callers that the scheduler hook does not know. */
static int ft_taint_pay(struct ft_thread *thread)
{
	ktime_t due = ft_quota_due(FT_METER_CLEANSE, thread->payer);

	if (!due)
		return 0;
	this_cpu_inc(ft_cores.throttles);
	return ft_nap_until(due, TASK_KILLABLE) ? 0 : -EINTR;
}

static int ft_taint_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	int error;

	if (command != FIXEDTIME_IOC_TAINT && command != FIXEDTIME_IOC_CLEANSE)
		return -ENOIOCTLCMD;
	error = ft_request_read_bare(argument);
	if (error)
		return error;
	if (ft_thread_check_caller(thread) == -EPERM)
		return -EPERM;
	if (!(ft_features & FIXEDTIME_FEATURE_CLEANSE))
		return -EOPNOTSUPP;

	local_irq_disable();
	if (command == FIXEDTIME_IOC_CLEANSE)
		ft_taint_cleanse(FT_CAUSE_REQUESTED);
	else
		ft_taint_mark(ft_user_of(current), thread->payer);
	local_irq_enable();
	return command == FIXEDTIME_IOC_TAINT ? ft_taint_pay(thread) : 0;
}

static void ft_taint_cleanse_here(void *unused)
{
	if (__this_cpu_read(ft_tainted))
		ft_taint_cleanse(FT_CAUSE_REQUESTED);
}

void ft_taint_cleanse_all(void)
{
	on_each_cpu(ft_taint_cleanse_here, NULL, true);
}

/* No static initialiser: some kernels do not relocate pointers in a module's per-CPU data. */
static int ft_taint_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(ft_throttle_work, cpu) = IRQ_WORK_INIT_HARD(ft_taint_throttle);
	return 0;
}

static void ft_taint_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		irq_work_sync(per_cpu_ptr(&ft_throttle_work, cpu));
}

static void ft_taint_status(struct ft_report *report)
{
	u64 cleanses[FT_CAUSE_COUNT] = {}, total = 0, throttles = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct ft_core *core = per_cpu_ptr(&ft_cores, cpu);

		for (int cause = 0; cause < FT_CAUSE_COUNT; cause++)
			cleanses[cause] += READ_ONCE(core->cleanses[cause]);
		throttles += READ_ONCE(core->throttles);
	}
	for (int cause = 0; cause < FT_CAUSE_COUNT; cause++)
		total += cleanses[cause];
	ft_report_value(report, "cleanses", total);
	ft_report_value(report, "cleanse.lazy", cleanses[FT_CAUSE_LAZY]);
	ft_report_value(report, "cleanse.immediate", cleanses[FT_CAUSE_IMMEDIATE]);
	ft_report_value(report, "cleanse.requested", cleanses[FT_CAUSE_REQUESTED]);
	ft_report_value(report, "cleanse.throttles", throttles);
}

const struct ft_subsystem ft_taint_subsystem = {
	.init = ft_taint_init,
	.exit = ft_taint_exit,
	.ioctl = ft_taint_ioctl,
	.attach = ft_taint_pay,
	.status = ft_taint_status,
	.settings = (const struct ft_setting *const[]){ &cleanse_share_setting, NULL },
};
