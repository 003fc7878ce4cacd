/* SPDX-License-Identifier: GPL-2.0 */
/* Whose traces each core holds, and when they must go. */
#ifndef FT_TAINT_H
#define FT_TAINT_H

#include <linux/percpu-defs.h>
#include <linux/uidgid.h>

struct ft_thread;
struct task_struct;

/* Both IDs, so that a setuid program is neither its owner nor its caller. */
struct ft_user {
	kuid_t real, effective;
};

/**
 * struct ft_taint - what a thread may have left on its core since it was switched in
 * @user: who it was then
 * @entries: control->entries then
 * @inside: it was inside an interval then
 */
struct ft_taint {
	struct ft_user user;
	u64 entries;
	bool inside;
};

/* The core holds traces of an interval. Apart from the rest, as every switch reads it. */
DECLARE_PER_CPU(bool, ft_tainted);

/* All with interrupts off, on the CPU that runs the thread or is about to. */
void ft_taint_start(struct ft_thread *thread);
void ft_taint_resume(struct ft_thread *thread);
void ft_taint_settle(struct ft_thread *thread);
void ft_taint_leave(struct ft_thread *thread, bool preempted);

/* Cleanses this core if it holds traces that @task must not see. Interrupts are off. */
void ft_taint_admit(const struct task_struct *task);

void ft_taint_cleanse_all(void);

#endif
