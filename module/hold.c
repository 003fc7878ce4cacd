// SPDX-License-Identifier: GPL-2.0
/* Holds a fatal signal, a stop or an exit inside an interval until the deadline. */
#include <linux/kprobes.h>
#include <linux/sched/signal.h>
#include <linux/workqueue.h>

#include "event.h"
#include "hold.h"
#include "hook.h"
#include "quota.h"
#include "thread.h"
#include "x86.h"

/* One domain's spinning holds get a tenth of a core. */
#define FT_SPIN_COST 10

#define FT_HOLDS (FIXEDTIME_FEATURE_HOLD_SIGNALS | FIXEDTIME_FEATURE_HOLD_EXITS)

static unsigned int hold_cap_us = USEC_PER_SEC;
FT_SETTING(hold_cap_us, 0, 10 * USEC_PER_SEC, "Longest hold that sleeps: signals and stops");

static unsigned int spin_cap_us = 20 * USEC_PER_MSEC;
FT_SETTING(spin_cap_us, 0, 100 * USEC_PER_MSEC, "Longest hold that spins: exits");

static atomic64_t ft_holds;

static u64 ft_hold_cap_ns(bool sleeps)
{
	return (u64)(sleeps ? READ_ONCE(hold_cap_us) : READ_ONCE(spin_cap_us)) * NSEC_PER_USEC;
}

u64 ft_hold_features(void)
{
	return ft_hook_kprobes_fire() ? ft_features : ft_features & ~FT_HOLDS;
}

u64 ft_hold_signal_cap_ns(void)
{
	if (!(ft_hold_features() & FIXEDTIME_FEATURE_HOLD_SIGNALS))
		return 0;
	return ft_hold_cap_ns(ft_features & FIXEDTIME_FEATURE_SLEEP);
}

u64 ft_hold_exit_cap_ns(void)
{
	return ft_hold_features() & FIXEDTIME_FEATURE_HOLD_EXITS ? ft_hold_cap_ns(false) : 0;
}

/*
 * The deadline here is the ladder alone. The interrupts and preemptions so far
 * follow the length of the work, and a held thread stops collecting them.
 */
static void ft_hold(struct ft_thread *thread, bool sleeps)
{
	u64 cap = ft_hold_cap_ns(sleeps), elapsed = ft_thread_elapsed_ns(thread);
	u64 deadline = max_t(u64, READ_ONCE(thread->control->budget_ns), 1), left;

	while (deadline <= elapsed && deadline <= cap)
		deadline *= 2;
	if (elapsed >= cap || (!sleeps && ft_quota_due(FT_METER_SPIN, thread->payer))) {
		ft_event_post(thread, FT_EVENT_UNHELD, 1);
		return;
	}

	/* Past the cap, every crash before it still looks alike. */
	left = min(deadline, cap) - elapsed;
	atomic64_inc(&ft_holds);
	if (sleeps) {
		ft_nap_queue(thread, &thread->hold, ktime_get() + left, TASK_UNINTERRUPTIBLE);
	} else {
		u64 start = ft_x86_ticks();

		ft_quota_charge(FT_METER_SPIN, thread->payer, left * FT_SPIN_COST);
		ft_x86_spin(start, ft_x86_ns_to_ticks(left));
	}
	if (deadline > cap)
		ft_event_post(thread, FT_EVENT_UNHELD, 1);
}

/*
 * Whether get_signal() is about to kill or stop this thread. It looks without
 * the lock: what the work raised is there already, and a signal that arrives
 * later comes from outside, at a time that its sender knows.
 */
static bool ft_hold_signal_shows(void)
{
	const struct sighand_struct *handlers = rcu_dereference_sched(current->sighand);
	sigset_t pending;

	if (current->signal->flags & SIGNAL_GROUP_EXIT || current->jobctl & JOBCTL_PENDING_MASK)
		return true;
	sigorsets(&pending, &current->pending.signal, &current->signal->shared_pending.signal);
	sigandnsets(&pending, &pending, &current->blocked);
	for (int signal = 1; signal <= _NSIG; signal++) {
		if (!sigismember(&pending, signal))
			continue;
		if (current->ptrace)
			return true;
		if (handlers->action[signal - 1].sa.sa_handler == SIG_DFL &&
		    !sig_kernel_ignore(signal))
			return true;
	}
	return false;
}

/* get_signal() runs task work before it looks at any signal, so a nap comes in time. */
static int ft_hold_on_signal(struct kprobe *probe, struct pt_regs *regs)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (thread && ft_thread_phase(thread) && ft_hold_signal_shows())
		ft_hold(thread, ft_features & FIXEDTIME_FEATURE_SLEEP);
	return 0;
}

/* do_exit() runs task work only after it has woken joiners and closed files, so this spins. */
static int ft_hold_on_exit(struct kprobe *probe, struct pt_regs *regs)
{
	struct ft_thread *thread = ft_thread_find(current);

	if (thread && ft_thread_phase(thread) && !(current->flags & PF_SIGNALED))
		ft_hold(thread, false);
	return 0;
}

static struct kprobe ft_signal_probe = {
	.symbol_name = "get_signal",
	.pre_handler = ft_hold_on_signal,
};

static struct kprobe ft_exit_probe = {
	.symbol_name = "do_exit",
	.pre_handler = ft_hold_on_exit,
};

static void ft_hold_check(struct work_struct *work);

/* Deferrable, since no thread crashes on an idle machine. */
static DECLARE_DEFERRABLE_WORK(ft_hold_checker, ft_hold_check);

/* Threads that attached earlier were told that crashes are held, so report each of them. */
static void ft_hold_check(struct work_struct *work)
{
	static bool silent;
	bool was_silent = silent;
	struct ft_thread *thread;
	int bucket;

	queue_delayed_work(system_freezable_wq, &ft_hold_checker, HZ);
	silent = !ft_hook_kprobes_fire();
	if (!silent || was_silent)
		return;
	pr_notice("kprobes are switched off, so no crash is held; see kernel.ftrace_enabled\n");
	rcu_read_lock();
	ft_thread_for_each(bucket, thread)
		ft_event_post(thread, FT_EVENT_UNHELD, 1);
	rcu_read_unlock();
}

static int ft_hold_init(void)
{
	if (ft_hook_kprobe(&ft_signal_probe))
		ft_features |= FIXEDTIME_FEATURE_HOLD_SIGNALS;
	if (ft_hook_kprobe(&ft_exit_probe))
		ft_features |= FIXEDTIME_FEATURE_HOLD_EXITS;
	queue_delayed_work(system_freezable_wq, &ft_hold_checker, 0);
	return 0;
}

static void ft_hold_exit(void)
{
	cancel_delayed_work_sync(&ft_hold_checker);
	if (ft_features & FIXEDTIME_FEATURE_HOLD_EXITS)
		unregister_kprobe(&ft_exit_probe);
	if (ft_features & FIXEDTIME_FEATURE_HOLD_SIGNALS)
		unregister_kprobe(&ft_signal_probe);
}

static void ft_hold_status(struct ft_report *report)
{
	ft_report_value(report, "holds", atomic64_read(&ft_holds));
	ft_report_value(report, "hold.signal_cap_ns", ft_hold_signal_cap_ns());
	ft_report_value(report, "hold.exit_cap_ns", ft_hold_exit_cap_ns());
}

const struct ft_subsystem ft_hold_subsystem = {
	.init = ft_hold_init,
	.exit = ft_hold_exit,
	.status = ft_hold_status,
	.settings = (const struct ft_setting *const[]){ &hold_cap_us_setting, &spin_cap_us_setting,
							NULL },
};
