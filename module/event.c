// SPDX-License-Identifier: GPL-2.0
/* Carries events from hooks, which can neither allocate nor wake, to netlink. */
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/irq_work.h>
#include <linux/kfifo.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

#include "event.h"
#include "listener.h"
#include "quota.h"

/* A hundred a second for each domain and core, so that none crowds out another's. */
#define FT_EVENT_COST_NS (10 * NSEC_PER_MSEC)

struct ft_event {
	enum ft_event_kind kind;
	u32 count, overruns;
	uid_t uid;
	pid_t pid, tid;
	char interval[FIXEDTIME_NAME_SIZE];
};

static const struct {
	const char *name, *total;
} ft_event_kinds[FT_EVENT_KINDS] = {
	[FT_EVENT_OVERTIME] = { "overtime", "overtimes" },
	[FT_EVENT_VIOLATION] = { "violation", "violations" },
	[FT_EVENT_UNHELD] = { "unheld", "unheld" },
	[FT_EVENT_BROKEN] = { "broken", "broken" },
};

static atomic64_t ft_event_totals[FT_EVENT_KINDS], ft_events_dropped;

/* The lock is for writers and for the flag. The one reader needs none. */
static DEFINE_KFIFO(ft_event_queue, struct ft_event, 256);
static DEFINE_RAW_SPINLOCK(ft_event_lock);
static bool ft_events_flowing;

static void ft_event_describe(struct ft_report *report, const void *data)
{
	const struct ft_event *event = data;

	ft_report_text(report, "kind", ft_event_kinds[event->kind].name);
	ft_report_text(report, "interval", event->interval);
	ft_report_value(report, "count", event->count);
	if (event->kind == FT_EVENT_OVERTIME)
		ft_report_value(report, "overruns", event->overruns);
	ft_report_value(report, "uid", event->uid);
	ft_report_value(report, "pid", event->pid);
	ft_report_value(report, "tid", event->tid);
	ft_report_value(report, "dropped", atomic64_read(&ft_events_dropped));
}

static void ft_event_send(struct work_struct *work)
{
	struct ft_event event;

	while (kfifo_get(&ft_event_queue, &event)) {
		if (ft_listener_broadcast(ft_event_describe, &event))
			atomic64_inc(&ft_events_dropped);
		cond_resched();
	}
}

static DECLARE_WORK(ft_event_work, ft_event_send);

static void ft_event_wake(struct irq_work *work)
{
	schedule_work(&ft_event_work);
}

static DEFINE_IRQ_WORK(ft_event_irq_work, ft_event_wake);

/* The name comes from the control page, and goes to an administrator's terminal. */
static void ft_event_copy_name(char *to, const char *from)
{
	for (int i = 0; i < FIXEDTIME_NAME_SIZE - 1; i++) {
		char letter = READ_ONCE(from[i]);

		if (!letter)
			break;
		to[i] = isascii(letter) && isprint(letter) ? letter : '?';
	}
}

static bool ft_event_enqueue(const struct ft_thread *thread, enum ft_event_kind kind, u32 count,
			     u32 overruns)
{
	struct task_struct *task = thread->task;
	struct ft_event event = {
		.kind = kind,
		.count = count,
		.overruns = overruns,
		.uid = __kuid_val(rcu_dereference_sched(task->real_cred)->uid),
		.pid = task->tgid,
		.tid = task->pid,
	};

	if (ft_quota_due(FT_METER_EVENT, thread->payer))
		return false;
	ft_quota_charge(FT_METER_EVENT, thread->payer, FT_EVENT_COST_NS);
	ft_event_copy_name(event.interval, thread->control->name);
	if (!kfifo_put(&ft_event_queue, event))
		return false;
	irq_work_queue(&ft_event_irq_work);
	return true;
}

static void ft_event_raise(const struct ft_thread *thread, enum ft_event_kind kind, u32 count,
			   u32 overruns)
{
	unsigned long flags;

	atomic64_add(count, &ft_event_totals[kind]);
	raw_spin_lock_irqsave(&ft_event_lock, flags);
	if (ft_events_flowing && ft_listener_any() &&
	    !ft_event_enqueue(thread, kind, count, overruns))
		atomic64_inc(&ft_events_dropped);
	raw_spin_unlock_irqrestore(&ft_event_lock, flags);
}

void ft_event_post(const struct ft_thread *thread, enum ft_event_kind kind, u32 count)
{
	ft_event_raise(thread, kind, count, 0);
}

void ft_event_break(struct ft_thread *thread)
{
	if (xchg(&thread->counters->broken, 1))
		return;
	WRITE_ONCE(thread->counters->sequence, thread->counters->sequence + 1);
	ft_event_post(thread, FT_EVENT_BROKEN, 1);
}

void ft_event_poll(struct ft_thread *thread)
{
	u64 fresh = READ_ONCE(thread->control->overtimes) - thread->overtimes, overruns;

	if (!fresh)
		return;
	thread->overtimes += fresh;
	/* An overrun whose overtime is not declared yet waits for it. */
	overruns = min(READ_ONCE(thread->control->overruns) - thread->overruns, fresh);
	thread->overruns += overruns;
	ft_event_raise(thread, FT_EVENT_OVERTIME, min_t(u64, fresh, U16_MAX),
		       min_t(u64, overruns, U16_MAX));
}

static void ft_event_set_flowing(bool flowing)
{
	raw_spin_lock_irq(&ft_event_lock);
	ft_events_flowing = flowing;
	raw_spin_unlock_irq(&ft_event_lock);
}

void ft_event_start(void)
{
	ft_event_set_flowing(true);
}

void ft_event_stop(void)
{
	ft_event_set_flowing(false);
	irq_work_sync(&ft_event_irq_work);
	flush_work(&ft_event_work);
}

static void ft_event_status(struct ft_report *report)
{
	for (int kind = 0; kind < FT_EVENT_KINDS; kind++)
		ft_report_value(report, ft_event_kinds[kind].total,
				atomic64_read(&ft_event_totals[kind]));
	ft_report_value(report, "events_dropped", atomic64_read(&ft_events_dropped));
}

const struct ft_subsystem ft_event_subsystem = { .status = ft_event_status };
