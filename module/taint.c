// SPDX-License-Identifier: GPL-2.0
/* Decides when a core is cleansed, and makes the domain that tainted it pay. */
#include <linux/cred.h>
#include <linux/irq_work.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "cleanse.h"
#include "cluster.h"
#include "quota.h"
#include "thread.h"

/* How far callers that are not attached may run a domain into debt: in time, or else in cleanses. */
#define FT_OVERDRAFT_NS NSEC_PER_SEC
#define FT_OVERDRAFT_CLEANSES 8

static unsigned int cleanse_share = 25;
FT_SETTING(cleanse_share, 1, 100, "Percent of a core that one domain's cleansing may take");

enum ft_cause { FT_CAUSE_LAZY, FT_CAUSE_IMMEDIATE, FT_CAUSE_REQUESTED, FT_CAUSE_COUNT };

/**
 * struct ft_cpu - the traces that one logical CPU can reach
 * @lock: a leaf, for the next two and their summaries, which the cluster's other CPUs write too
 * @viewer: who may see them; invalid, and so nobody, if two viewers left some
 * @payer: who is charged for removing them
 * @cleanses: by cause
 * @throttles: naps that it has imposed
 */
struct ft_cpu {
	raw_spinlock_t lock; /* see above */
	struct ft_viewer viewer;
	struct ft_domain payer;
	u64 cleanses[FT_CAUSE_COUNT];
	u64 throttles;
};

static DEFINE_PER_CPU(struct ft_cpu, ft_cpus);
DEFINE_PER_CPU(bool, ft_tainted);
DEFINE_PER_CPU(uid_t, ft_plain_viewer);

/* Credentials are freed under RCU, and interrupts are off. */
static struct ft_viewer ft_viewer_of(const struct task_struct *task)
{
	const struct cred *cred = rcu_dereference_sched(task->real_cred);

	return (struct ft_viewer){ ft_domain_of(task), cred->uid, cred->euid };
}

static bool ft_viewer_equal(struct ft_viewer a, struct ft_viewer b)
{
	return ft_domain_equal(a.domain, b.domain) && uid_eq(a.real, b.real) &&
	       uid_eq(a.effective, b.effective);
}

static kuid_t ft_viewer_plain_user(struct ft_viewer viewer)
{
	struct ft_viewer plain = { { viewer.real }, viewer.real, viewer.real };

	return ft_viewer_equal(viewer, plain) ? viewer.real : INVALID_UID;
}

static void ft_taint_mark_cpu(int number, struct ft_viewer viewer, struct ft_domain payer)
{
	struct ft_cpu *cpu = per_cpu_ptr(&ft_cpus, number);

	raw_spin_lock(&cpu->lock);
	if (per_cpu(ft_tainted, number) && !ft_viewer_equal(cpu->viewer, viewer))
		viewer.real = INVALID_UID;
	cpu->viewer = viewer;
	cpu->payer = payer;
	WRITE_ONCE(per_cpu(ft_plain_viewer, number), __kuid_val(ft_viewer_plain_user(viewer)));
	WRITE_ONCE(per_cpu(ft_tainted, number), true);
	raw_spin_unlock(&cpu->lock);
}

/*
 * The CPUs of a cluster share an L2, and SMT siblings more, so each is tainted.
 * Each must also cleanse for itself: IBPB and the return buffer act on one logical CPU.
 */
static void ft_taint_mark(struct ft_viewer viewer, struct ft_domain payer)
{
	unsigned int self = smp_processor_id(), cpu = self;

	do {
		ft_taint_mark_cpu(cpu, viewer, payer);
		cpu = ft_cluster_next(cpu);
	} while (cpu != self);
}

/* Comes before the cleanse, so that a sibling's mark that arrives during it stays. */
static void ft_taint_clear(enum ft_cause cause)
{
	struct ft_cpu *cpu = this_cpu_ptr(&ft_cpus);

	raw_spin_lock(&cpu->lock);
	__this_cpu_write(ft_tainted, false);
	raw_spin_unlock(&cpu->lock);
	WRITE_ONCE(cpu->cleanses[cause], cpu->cleanses[cause] + 1);
}

/* The time in which a domain earns one cleanse. */
static u64 ft_taint_price_ns(void)
{
	return ft_cleanse_pad_ns() * 100 / READ_ONCE(cleanse_share);
}

static void ft_taint_charge(struct ft_domain payer)
{
	ft_quota_charge(FT_METER_CLEANSE, payer, ft_taint_price_ns());
}

/*
 * The scheduler bills a cleanse to the task that runs next, whom the quota guards.
 * That holds even if this task woke the thread that left the traces: a client
 * means to, but one that only reads a watched file looks the same from here.
 */
bool ft_taint_admit(const struct task_struct *task)
{
	struct ft_cpu *cpu = this_cpu_ptr(&ft_cpus);
	struct ft_domain payer;
	bool foreign;

	/* Idle and kernel threads observe nothing for anyone, so the taint outlives them. */
	if (!this_cpu_read(ft_tainted) || task->flags & PF_KTHREAD)
		return false;
	raw_spin_lock(&cpu->lock);
	foreign = !ft_viewer_equal(cpu->viewer, ft_viewer_of(task));
	payer = cpu->payer;
	raw_spin_unlock(&cpu->lock);
	if (!foreign)
		return false;
	ft_taint_clear(FT_CAUSE_LAZY);
	ft_taint_charge(payer);
	return true;
}

void ft_taint_start(struct ft_thread *thread)
{
	thread->taint.viewer = ft_viewer_of(current);
	thread->taint.attached_at = ktime_get();
}

void ft_taint_settle(struct ft_thread *thread)
{
	struct ft_taint *taint = &thread->taint;
	u64 entries = READ_ONCE(thread->control->entries);
	struct ft_viewer now;

	if (entries == taint->entries && !taint->inside && !ft_thread_phase(thread))
		return;
	taint->entries = entries;
	now = ft_viewer_of(current);
	ft_taint_mark(now, thread->payer);
	/* The thread may have left the traces before it changed its user or its cgroup, or after. */
	if (!ft_viewer_equal(taint->viewer, now))
		ft_taint_mark(taint->viewer, thread->payer);
}

void ft_taint_readmit(void)
{
	struct ft_thread *thread;
	unsigned long flags;

	local_irq_save(flags);
	thread = ft_thread_find(current);
	if (thread) {
		ft_taint_settle(thread);
		thread->taint.viewer = ft_viewer_of(current);
	}
	if (ft_taint_admit(current))
		ft_cleanse();
	local_irq_restore(flags);
}

/* What an interval is charged while it works follows the length of that work. */
static void ft_taint_note_debt(struct ft_thread *thread)
{
	u64 entry = READ_ONCE(thread->control->entries);

	if (thread->taint.noted_entry == entry)
		return;
	thread->taint.noted_entry = entry;
	thread->taint.noted_paid_at = ft_quota_paid_at(FT_METER_CLEANSE, thread->payer);
}

/* A note serves once, or a thread that never raised its entries would never pay. */
static ktime_t ft_taint_debt_at_entry(struct ft_thread *thread)
{
	u64 entry = READ_ONCE(thread->control->entries);
	bool noted = entry && thread->taint.noted_entry == entry;

	thread->taint.noted_entry = 0;
	if (noted)
		return thread->taint.noted_paid_at;
	return ft_quota_paid_at(FT_METER_CLEANSE, thread->payer);
}

bool ft_taint_leave(struct ft_thread *thread, bool preempted)
{
	u32 phase = ft_thread_phase(thread);

	/*
	 * A thread that only woke to nap has left nothing. To charge it for a cleanse
	 * each time would add debt as fast as its naps pay it off.
	 */
	if (thread->throttle.parked)
		return false;
	ft_taint_settle(thread);

	/*
	 * A preemption must cost the same in the pad as in the work, or its
	 * length would tell whether the work is done. A pad that chooses to
	 * sleep tells that anyway, and can wait for another user.
	 */
	if (!phase || (!preempted && phase == FIXEDTIME_PHASE_PAD))
		return false;
	ft_taint_clear(FT_CAUSE_IMMEDIATE);
	ft_taint_note_debt(thread);
	ft_taint_charge(thread->payer);
	return true;
}

/*
 * A cleanse is never skipped: whoever can preempt a thread could then expose
 * it. A domain that is over the quota sleeps instead.
 */
static void ft_taint_throttle(struct irq_work *work)
{
	struct ft_thread *thread = ft_thread_find(current);
	ktime_t due = thread ? ft_quota_due(FT_METER_CLEANSE, thread->payer) : 0;

	if (due && ft_nap_queue(thread, &thread->throttle, due, TASK_KILLABLE))
		this_cpu_inc(ft_cpus.throttles);
}

static DEFINE_PER_CPU(struct irq_work, ft_throttle_work);

void ft_taint_resume(struct ft_thread *thread)
{
	thread->taint.viewer = ft_viewer_of(thread->task);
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
	this_cpu_inc(ft_cpus.throttles);
	return ft_nap_until(due, TASK_KILLABLE) ? 0 : -EINTR;
}

/*
 * A thread that attaches to a domain in debt takes its turn by paying for one
 * cleanse ahead. Else any number of new threads would all wait out the same debt.
 */
static int ft_taint_attach(struct ft_thread *thread)
{
	if (ft_quota_due(FT_METER_CLEANSE, thread->payer))
		ft_taint_charge(thread->payer);
	return ft_taint_pay(thread);
}

/*
 * A caller that is not attached can be made to sleep only after its request, by
 * when another thread may have made the next. One thread alone never owes this much.
 */
static bool ft_taint_is_overdrawn(struct ft_domain payer)
{
	s64 most = max_t(u64, FT_OVERDRAFT_NS, FT_OVERDRAFT_CLEANSES * ft_taint_price_ns());

	return ft_quota_paid_at(FT_METER_CLEANSE, payer) > ktime_get() + most;
}

/*
 * An eager call cleanses when its work ends, at a time that is secret. So the
 * nap's length is the debt as it stood when the interval began, and the nap
 * counts as a preemption, which the deadline makes up for.
 */
static void ft_taint_cleanse_now(struct ft_thread *thread, bool attached)
{
	bool inside = attached && ft_thread_phase(thread);
	ktime_t began = ktime_get(), paid_at;
	u64 longest = began - thread->taint.attached_at;

	if (inside)
		began -= min_t(u64, ft_thread_elapsed_ns(thread), longest);
	local_irq_disable();
	if (inside)
		paid_at = ft_taint_debt_at_entry(thread);
	else
		paid_at = ft_quota_paid_at(FT_METER_CLEANSE, thread->payer);
	ft_taint_charge(thread->payer);
	ft_taint_clear(FT_CAUSE_REQUESTED);
	ft_cleanse();
	local_irq_enable();
	if (paid_at <= began)
		return;
	this_cpu_inc(ft_cpus.throttles);
	if (attached)
		ft_nap_take_now(&thread->throttle, ktime_get() + paid_at - began);
	else
		ft_nap_until(paid_at, TASK_KILLABLE);
}

static int ft_taint_ioctl(struct ft_thread *thread, unsigned int command, void __user *argument)
{
	int error;

	if (command != FIXEDTIME_IOC_TAINT && command != FIXEDTIME_IOC_CLEANSE)
		return -ENOIOCTLCMD;
	error = ft_request_read_bare(argument);
	if (error)
		return error;
	error = ft_thread_check_caller(thread);
	if (error == -EPERM)
		return error;
	if (!(ft_features & FIXEDTIME_FEATURE_CLEANSE))
		return -EOPNOTSUPP;
	if (error && ft_taint_is_overdrawn(thread->payer))
		return -EDQUOT;

	if (command == FIXEDTIME_IOC_CLEANSE) {
		ft_taint_cleanse_now(thread, !error);
		return 0;
	}
	local_irq_disable();
	ft_taint_mark(ft_viewer_of(current), thread->payer);
	local_irq_enable();
	return ft_taint_pay(thread);
}

static void ft_taint_cleanse_here(void *unused)
{
	if (!__this_cpu_read(ft_tainted))
		return;
	ft_taint_clear(FT_CAUSE_REQUESTED);
	ft_cleanse();
}

void ft_taint_cleanse_all(void)
{
	on_each_cpu(ft_taint_cleanse_here, NULL, true);
}

/* No static initialiser: some kernels do not relocate pointers in a module's per-CPU data. */
static int ft_taint_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		raw_spin_lock_init(&per_cpu(ft_cpus, cpu).lock);
		per_cpu(ft_throttle_work, cpu) = IRQ_WORK_INIT_HARD(ft_taint_throttle);
	}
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
		const struct ft_cpu *each = per_cpu_ptr(&ft_cpus, cpu);

		for (int cause = 0; cause < FT_CAUSE_COUNT; cause++)
			cleanses[cause] += READ_ONCE(each->cleanses[cause]);
		throttles += READ_ONCE(each->throttles);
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
	.attach = ft_taint_attach,
	.status = ft_taint_status,
	.settings = (const struct ft_setting *const[]){ &cleanse_share_setting, NULL },
};
