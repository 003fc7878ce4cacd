/* SPDX-License-Identifier: MIT */
/* The assertions that the colouring tests share. */
#ifndef CHECKS_H
#define CHECKS_H

#include <errno.h>
#include <sys/mman.h>

#include "../unit/calls.h"
#include "exclusive.h"

/* The C library alone has more pages than this, so an empty census cannot pass. */
#define FEWEST_PAGES 300

#define EXPECT_CALL() expect(!call_exclusive(), fixed_time_error(), __FILE__, __LINE__)

#define EXPECT_ERROR(call, code, words)                                                   \
	do {                                                                              \
		EXPECT((call) == -(code));                                                \
		expect(!!strstr(fixed_time_error(), words), fixed_time_error(), __FILE__, \
		       __LINE__);                                                         \
	} while (0)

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
