/* SPDX-License-Identifier: MIT */
/* How the Python binding reaches the preload helper, for "until = reply". Private, like private.h. */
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
	/* Before any other begin: ends the span of a call that the thread has left behind. */
	void (*expire)(void);
};

/* NULL unless the helper watches this process's sockets. */
extern const struct ft_reply_holder *ft_reply_holder;

#endif
