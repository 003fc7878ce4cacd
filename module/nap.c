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

/*
 * The scheduler hook sets @parked from @queued whenever it switches the thread
 * in, and that can happen between any two lines here. Were @parked cleared
 * first, the hook could set it again, and it would stay set while the thread
 * ran user code.
 */
static void ft_nap_end(struct ft_nap *nap)
{
	WRITE_ONCE(nap->queued, false);
	WRITE_ONCE(nap->parked, false);
}

static void ft_nap_sleep(struct ft_nap *nap, ktime_t until, unsigned int state)
{
	WRITE_ONCE(nap->sleeping, true);
	ft_nap_until(until, state);
	WRITE_ONCE(nap->sleeping, false);
}

static void ft_nap_drop(struct ft_nap *nap)
{
	struct ft_thread *thread = nap->thread;

	/* From here an interrupt may queue the nap again, with references of its own. */
	ft_nap_end(nap);
	ft_thread_put(thread);
	module_put(THIS_MODULE);
}

static void ft_nap_take(struct callback_head *work)
{
	struct ft_nap *nap = container_of(work, struct ft_nap, work);

	ft_nap_sleep(nap, nap->until, nap->state);
	ft_nap_drop(nap);
}

/* The exchange shuts out an interrupt that would queue the nap between a test and a store. */
void ft_nap_take_now(struct ft_nap *nap, ktime_t until)
{
	if (xchg(&nap->queued, true))
		return;
	WRITE_ONCE(nap->parked, true);
	ft_nap_sleep(nap, until, TASK_KILLABLE);
	ft_nap_end(nap);
}

bool ft_nap_queue(struct ft_thread *thread, struct ft_nap *nap, ktime_t until, unsigned int state)
{
	/*
	 * Before the nap runs, another thread may close the descriptor, and root may
	 * then unload the module. So the nap holds a reference to each. The caller
	 * found @thread in the table with preemption off, so the descriptor's own
	 * reference is still there.
	 */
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
	/*
	 * A nap still runs a few of the module's instructions after its module_put(),
	 * and may be preempted among them. This waits until every task has slept or
	 * run user code, and so has left them.
	 */
	synchronize_rcu_tasks();
	symbol_put(task_work_add);
}

const struct ft_subsystem ft_nap_subsystem = {
	.init = ft_nap_init,
	.exit = ft_nap_exit,
};
