/* SPDX-License-Identifier: MIT */
/* A channel: how the work writes its class into one part of the core, and how that is read. */
#ifndef FT_SELFTEST_CHANNELS_H
#define FT_SELFTEST_CHANNELS_H

#include <stdbool.h>
#include <stddef.h>

struct ft_channel {
	const char *name;
	/* Maps the channel's memory, which is never freed. @bytes is the size of its cache. */
	bool (*lay_out)(size_t bytes);
	/* Runs before the work, to prime, and is timed after it. NULL times the work itself. */
	void (*observe)(void);
	/* @class is 0 or 1, and is only ever data: no branch but the channel's own follows it. */
	void (*work)(size_t class);
	/* Runs untimed before the probe, to take the noise of another channel out of it. */
	void (*settle)(void);
};

const struct ft_channel *ft_channel_find(const char *name) __attribute__((visibility("hidden")));

#endif
