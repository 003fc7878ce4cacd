/* SPDX-License-Identifier: MIT */
/* Page colouring through its ioctls, as the library would drive it. */
#ifndef KSELFTEST_COLOURS_H
#define KSELFTEST_COLOURS_H

#include <fixedtime_colour_abi.h>

#include "harness.h"

#include "../colour/pages.h"

/* Reserves four colours, of which a domain gets @each. */
static inline void reserve_colours(int each)
{
	change_setting("reserve_colours", 4);
	change_setting("colours_per_user", each);
}

/* Call open_pagemap() first in a child that is to give up root. */
static inline struct link colour_process(void)
{
	struct fixedtime_colour_remap request = { .size = sizeof(request) };
	struct link link = attach();

	must(ioctl(link.fd, FIXEDTIME_IOC_COLOUR_REMAP, &request));
	return link;
}

static inline char *map_region(size_t size)
{
	struct fixedtime_colour_region request = { .size = sizeof(request), .length = size };
	int fd = open_device();

	must(ioctl(fd, FIXEDTIME_IOC_COLOUR_REGION, &request));
	close(fd);
	return (char *)request.address;
}

/* Waits for a whole audit that begins after this call, and gives up on one after half a minute. */
static inline void await_audit(void)
{
	int64_t until = status("colours.audits") + 2;

	for (int i = 0; i < 300 && status("colours.audits") < until; i++)
		nap_ns(100 * MS);
}

#endif
