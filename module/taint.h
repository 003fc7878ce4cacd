/* SPDX-License-Identifier: GPL-2.0 */
/* Whose traces each core holds, and when they must go. */
#ifndef FT_TAINT_H
#define FT_TAINT_H

#include <linux/cred.h>
#include <linux/percpu-defs.h>
#include <linux/sched.h>

#include "domain.h"

struct ft_thread;

/*
 * Who may see traces in a core: a task of the same domain, with the same IDs.
 * The IDs keep apart a setuid program and its caller, and a user and the
 * sandboxes that the user has made, though each pair shares colours and quotas.
 */
struct ft_viewer {
	struct ft_domain domain;
	kuid_t real, effective;
};

/**
 * struct ft_taint - what a thread may have left on its core since it was switched in
 * @viewer: who it was then
 * @entries: control->entries then
 * @inside: it was inside an interval then
 * @attached_at: no interval of its own began before this
 * @noted_entry: the interval in which it has been switched out, or 0
 * @noted_paid_at: its domain's account as it stood before that
 */
struct ft_taint {
	struct ft_viewer viewer;
	u64 entries;
	bool inside;
	ktime_t attached_at;
	u64 noted_entry;
	ktime_t noted_paid_at;
};

/* This CPU can reach traces of an interval. Apart from the rest, as every switch reads it. */
DECLARE_PER_CPU(bool, ft_tainted);

/* While it can: the user who is both IDs of their viewer and all of its domain, or else no user. */
DECLARE_PER_CPU(uid_t, ft_plain_viewer);

/*
 * A shortcut with no lock: if true, @task needs no cleanse. Traces with a plain viewer
 * were left while cgroups made no domains, so only the task's credentials matter.
 */
static __always_inline bool ft_taint_plainly_admits(const struct task_struct *task)
{
	const struct cred *cred;
	kuid_t user;

	if (!__this_cpu_read(ft_tainted))
		return true;
	cred = rcu_dereference_sched(task->real_cred);
	user = KUIDT_INIT(this_cpu_read(ft_plain_viewer));
	return uid_eq(cred->uid, user) && uid_eq(cred->euid, user) &&
	       cred->user_ns == &init_user_ns;
}

/* All with interrupts off, on the CPU that runs the thread or is about to. */
void ft_taint_start(struct ft_thread *thread);
void ft_taint_resume(struct ft_thread *thread);
void ft_taint_settle(struct ft_thread *thread);

/*
 * These two count a cleanse as done, and charge for it, if they return true.
 * The caller must then have ft_cleanse() run on this CPU before any user code.
 */
bool ft_taint_leave(struct ft_thread *thread, bool preempted);
bool ft_taint_admit(const struct task_struct *task);

/* The current task may have become another viewer, with no switch. Cleanses if it must. */
void ft_taint_readmit(void);

void ft_taint_cleanse_all(void);

#endif
