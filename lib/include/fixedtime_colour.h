/* SPDX-License-Identifier: MIT */
/* Memory on cache colours that no other user has. Part of <fixedtime.h>. */
#ifndef FIXEDTIME_COLOUR_H
#define FIXEDTIME_COLOUR_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Maps zeroed, locked, page-aligned memory on this user's colours, for keys
 * and tables. It is left out of core dumps. A forked child gets its own copy,
 * on the same colours. It needs the module and reserved colours, but no level.
 *
 * -ENOTSUP: no colour can be had. -ENOMEM: the colours have too few free
 * pages, or RLIMIT_MEMLOCK is too small.
 */
int fixed_time_colour_alloc(size_t size, void **out);

/* Unmaps it, given the same size. The module zeroes the pages. NULL is ignored. */
int fixed_time_colour_free(void *memory, size_t size);

#ifdef __cplusplus
}
#endif

#endif
