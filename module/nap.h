/* SPDX-License-Identifier: GPL-2.0 */
/* Lets a hook, which cannot sleep, put its thread to sleep before it next runs user code. */
#ifndef FT_NAP_H
#define FT_NAP_H

#include <linux/ktime.h>

struct ft_thread;

/**
 * struct ft_nap - written only in its thread's own context
 * @work: the task work
 * @thread: referenced while @queued
 * @until: on CLOCK_MONOTONIC
 * @state: the task state to sleep in
 * @queued: from the request until the sleep is over
 * @sleeping: the sleep has begun
 * @parked: the thread has run no user code since it was last switched in, or
 *          since it cleansed the core, so its next switch leaves no new traces
 */
struct ft_nap {
	struct callback_head work;
	struct ft_thread *thread;
	ktime_t until;
	unsigned int state;
	bool queued, sleeping, parked;
};

/* For the current thread. False if the kernel cannot, or the nap is queued already. */
bool ft_nap_queue(struct ft_thread *thread, struct ft_nap *nap, ktime_t until, unsigned int state);

/* Takes the nap at once, unless it is queued already. The core has just been cleansed. */
void ft_nap_take_now(struct ft_nap *nap, ktime_t until);

/* Sleeps now. False if @state let a fatal signal end it early. */
bool ft_nap_until(ktime_t until, unsigned int state);

#endif
