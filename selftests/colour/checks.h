/* SPDX-License-Identifier: MIT */
/* The assertions that the colouring tests share. */
#ifndef CHECKS_H
#define CHECKS_H

#include <err.h>
#include <errno.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../unit/calls.h"
#include "pages.h"

/* The C library alone has more pages than this, so an empty census cannot pass. */
#define FEWEST_PAGES 300
#define DEVICE_GROUP 900

#define EXPECT_CALL() expect(!call_exclusive(), fixed_time_error(), __FILE__, __LINE__)

#define EXPECT_ERROR(call, code, words)                                                   \
	do {                                                                              \
		EXPECT((call) == -(code));                                                \
		expect(!!strstr(fixed_time_error(), words), fixed_time_error(), __FILE__, \
		       __LINE__);                                                         \
	} while (0)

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

static inline bool all_coloured(void)
{
	struct census census = census_of_private();

	if (census.reserved != census.pages)
		fprintf(stderr, "%zu of %zu pages are coloured\n", census.reserved, census.pages);
	return census.pages >= FEWEST_PAGES && census.reserved == census.pages;
}

static inline pid_t fork_with_pagemap(void)
{
	pid_t child = fork();

	if (!child)
		open_pagemap();
	return child;
}

#endif
