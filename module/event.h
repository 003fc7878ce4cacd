/* SPDX-License-Identifier: GPL-2.0 */
/* What the administrator hears of. No event carries a duration. */
#ifndef FT_EVENT_H
#define FT_EVENT_H

#include "thread.h"

enum ft_event_kind {
	FT_EVENT_OVERTIME,
	FT_EVENT_VIOLATION,
	FT_EVENT_UNHELD,
	FT_EVENT_BROKEN,
	FT_EVENT_KINDS
};

/* Any context but an NMI, even under the run queue's lock. */
void ft_event_post(const struct ft_thread *thread, enum ft_event_kind kind, u32 count);

/* Tells the thread and the administrator that a promise has failed. Any context but an NMI. */
void ft_event_break(struct ft_thread *thread);

/* Reports overtimes that the thread has declared. For its own hooks, with interrupts off. */
void ft_event_poll(struct ft_thread *thread);

/* Events flow only between these two calls. Stopping waits for those under way. */
void ft_event_start(void);
void ft_event_stop(void);

#endif
