// SPDX-License-Identifier: GPL-2.0
/* Sleeps in task work, on kernels that export it. */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/task_work.h>

#include "hook.h"
#include "thread.h"

/* Debian exports this and upstream does not, so it is looked up rather than linked. */
static typeof(&task_work_add) ft_task_work_add;

bool ft_nap_until(ktime_t until, unsigned int state)
{
	do {
		if (signal_pending_state(state, current))
			return false;
		set_current_state(state | TASK_NOLOAD | TASK_FREEZABLE);
	} while (schedule_hrtimeout(&until, HRTIMER_MODE_ABS));
	return true;
}

static void ft_nap_drop(struct ft_nap *nap)
{
	WRITE_ONCE(nap->queued, false);
	/* In this order, since a switch in between copies the first to the second. */
	WRITE_ONCE(nap->parked, false);
	ft_thread_put(nap->thread);
	module_put(THIS_MODULE);
}

static void ft_nap_take(struct callback_head *work)
{
	struct ft_nap *nap = container_of(work, struct ft_nap, work);

	WRITE_ONCE(nap->sleeping, true);
	ft_nap_until(nap->until, nap->state);
	WRITE_ONCE(nap->sleeping, false);
	ft_nap_drop(nap);
}

bool ft_nap_queue(struct ft_thread *thread, struct ft_nap *nap, ktime_t until, unsigned int state)
{
	/* Another thread may close the descriptor meanwhile, hence the two references. */
	if (!ft_task_work_add || nap->queued || !try_module_get(THIS_MODULE))
		return false;
	refcount_inc(&thread->references);
	nap->thread = thread;
	nap->until = until;
	nap->state = state;
	nap->queued = true;
	init_task_work(&nap->work, ft_nap_take);
	if (!ft_task_work_add(current, &nap->work, TWA_RESUME))
		return true;
	ft_nap_drop(nap);
	return false;
}

static int ft_nap_init(void)
{
	if (ft_hook_allowed("task_work_add"))
		ft_task_work_add = symbol_get(task_work_add);
	if (ft_task_work_add)
		ft_features |= FIXEDTIME_FEATURE_SLEEP;
	else
		ft_hook_missing("task_work_add");
	return 0;
}

static void ft_nap_exit(void)
{
	if (!ft_task_work_add)
		return;
	/* A nap may have been preempted between its module_put() and its return. */
	synchronize_rcu_tasks();
	symbol_put(task_work_add);
}

const struct ft_subsystem ft_nap_subsystem = {
	.init = ft_nap_init,
	.exit = ft_nap_exit,
};
