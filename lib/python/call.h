/* SPDX-License-Identifier: MIT */
/* Opens and closes an interval for Python code. */
#ifndef FT_PYTHON_CALL_H
#define FT_PYTHON_CALL_H

#include "gil.h"

#include <fixedtime.h>

/* Adds the functions for os.register_at_fork(). Nonzero, with an exception set, on failure. */
int ft_call_init(PyObject *module);

/* In the child of a fork, before CPython is ready for it. */
void ft_call_fork(void);

/*
 * Both return 0; or a negative errno, which fixed_time_error() explains; or
 * FT_RAISED, with a Python exception set. An exception that is set before the
 * end stays set.
 */
#define FT_RAISED 1
int ft_call_begin(struct fixed_time_interval *interval, uint64_t length);
int ft_call_end(struct fixed_time_interval *interval);

/* Of the intervals that are open on this thread; or NULL. */
const struct fixed_time_interval *ft_call_outermost(void);

#endif
