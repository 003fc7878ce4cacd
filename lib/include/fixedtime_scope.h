/* SPDX-License-Identifier: MIT */
/* Protects the rest of a block, with GCC or Clang and no plugin. fixedtime.h includes this. */
#ifndef FIXEDTIME_SCOPE_H
#define FIXEDTIME_SCOPE_H

#include "fixedtime.h"

#ifdef __GNUC__

#include <stdio.h>
#include <stdlib.h>

/*
 * A declaration that opens the interval of a constant @name, and closes it on
 * return, break, goto or the block's end. A failure prints its cause and aborts.
 *
 *	FIXED_TIME_SCOPE("sign");
 *	FIXED_TIME_KEEP(secret);
 *	result = compute(secret);
 *	FIXED_TIME_KEEP(result);
 *	return result;
 *
 * longjmp() skips the close. So do exceptions and pthread_exit() in C that was
 * built without -fexceptions.
 */
#define FIXED_TIME_SCOPE(name) FIXED_TIME_SCOPE_LENGTH(name, 0)

/* Likewise, with a public length, as for fixed_time_begin_length(). */
#define FIXED_TIME_SCOPE_LENGTH(name, length) FIXED_TIME_SCOPE_EXPAND_(name, length, __COUNTER__)

/*
 * To a compiler, time is no effect: it may compute on local values before the
 * scope opens or after it closes. It must assume that this reads and changes
 * @variable, so name the inputs at the start and the results at the end.
 */
#define FIXED_TIME_KEEP(variable) __asm__ __volatile__("" : "+m"(variable) : : "memory")

/* Names that end in an underscore are not for programs. The "" refuses a name that could vary. */
#define FIXED_TIME_SCOPE_EXPAND_(name, length, id) FIXED_TIME_SCOPE_(name, length, id)
#define FIXED_TIME_SCOPE_(name, length, id)                                   \
	static struct fixed_time_interval *fixed_time_found_##id;             \
	struct fixed_time_interval *fixed_time_open_##id                      \
		__attribute__((__cleanup__(fixed_time_close_), __unused__)) = \
			fixed_time_open_(&fixed_time_found_##id, "" name, length)

static __inline__ void fixed_time_or_abort_(int error)
{
	if (error) {
		fprintf(stderr, "fixedtime: %s\n", fixed_time_error());
		abort();
	}
}

static __inline__ struct fixed_time_interval *fixed_time_open_(struct fixed_time_interval **found,
							       const char *name, uint64_t length)
{
	struct fixed_time_interval *interval = __atomic_load_n(found, __ATOMIC_ACQUIRE);

	if (!interval) {
		fixed_time_or_abort_(fixed_time_lookup(name, &interval));
		__atomic_store_n(found, interval, __ATOMIC_RELEASE);
	}
	fixed_time_or_abort_(fixed_time_begin_length(interval, length));
	return interval;
}

static __inline__ void fixed_time_close_(struct fixed_time_interval **interval)
{
	fixed_time_or_abort_(fixed_time_end(*interval));
}

#endif

#endif
