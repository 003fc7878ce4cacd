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
 * @parked: @queued since the thread was last switched in, so it has run no user code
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

/* Sleeps now. False if @state let a fatal signal end it early. */
bool ft_nap_until(ktime_t until, unsigned int state);

#endif
