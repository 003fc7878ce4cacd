/* SPDX-License-Identifier: MIT */
/* What "until = reply" needs of libfixedtime. Exported to the helper and the Python binding only. */
#ifndef FT_REPLY_H
#define FT_REPLY_H

#include "private.h"

/* The preload helper, which alone sees a reply. It exports no symbol, so it leaves this here. */
struct ft_reply_holder {
	/* Around a hooked function. The second takes what the first has returned. */
	bool (*enter)(struct fixed_time_interval *interval, uint64_t length);
	void (*leave)(bool was_inside);
	/* Whether the first would have to pad an earlier call of this thread. */
	bool (*owes_pad)(void);
	/* Whether the second would have to pad this one. */
	bool (*pads_at_return)(void);
	/* The thread or the process is exiting. */
	void (*abandon)(void);
};

void ft_reply_register(const struct ft_reply_holder *holder);

/* NULL unless the helper watches this process's sockets. */
const struct ft_reply_holder *ft_reply_holder(void);

/* Opens @interval, and sets *@owns. Inside another interval it only counts the call. */
int ft_reply_begin(struct fixed_time_interval *interval, uint64_t length, bool *owns);

/*
 * Waits for the deadline of the thread's outermost interval, and ends that if it is
 * @owned. Intervals that stay open start anew, since their own end must be padded too.
 * ft_stages_run() must follow.
 */
int ft_reply_pad(const struct fixed_time_interval *owned);

/* Ends @owned with no pad and no sample, if it alone is open. Returns whether it did. */
bool ft_reply_drop(struct fixed_time_interval *owned);

/* The second tells whether so long has passed since the first that the thread has moved on. */
uint64_t ft_reply_now_ns(void);
bool ft_reply_is_stale(uint64_t since_ns);

/*
 * Counts a reply that may have left unheld, and says so once. After @falls_back the
 * second is true for good, here and in forked relatives: end the interval at the return.
 */
void ft_reply_note_unheld(struct fixed_time_interval *interval, const char *cause, bool falls_back);
bool ft_reply_has_fallen_back(const struct fixed_time_interval *interval);

#endif
