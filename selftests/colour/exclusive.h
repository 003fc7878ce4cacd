/* SPDX-License-Identifier: MIT */
/* Reaches the exclusive level through the library, as any user of the guest. */
#ifndef EXCLUSIVE_H
#define EXCLUSIVE_H

#include <err.h>
#include <fixedtime.h>
#include <grp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "pages.h"

#define DEVICE_GROUP 900

/* One call at the exclusive level; returns the first error. */
static inline int call_exclusive(void)
{
	/* Pinned only for the call, so that the test's threads and children can run anywhere. */
	struct fixed_time_options options = { .size = sizeof(options),
					      .flags = FIXED_TIME_PIN_CALL,
					      .budget_ns = 1000000,
					      .require = FIXED_TIME_LEVEL_EXCLUSIVE };
	static struct fixed_time_interval *interval;
	int error = interval ? 0 : fixed_time_create("coloured", &options, &interval);

	if (!error)
		error = fixed_time_begin(interval);
	return error ? error : fixed_time_end(interval);
}

/* Gives up root, but keeps the device and the limits that the exclusive level needs. */
static inline void become(unsigned int user)
{
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	open_pagemap();
	if (setrlimit(RLIMIT_MEMLOCK, &unlimited) || setrlimit(RLIMIT_RTPRIO, &unlimited) ||
	    setgroups(1, &(gid_t){ DEVICE_GROUP }) || setgid(user) || setuid(user))
		err(1, "cannot become user %u", user);
}

#endif
