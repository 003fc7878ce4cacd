/* SPDX-License-Identifier: MIT */
/* What native.c and ticket.c, the deferred pad, need of each other. */
#ifndef FT_PYTHON_TICKET_H
#define FT_PYTHON_TICKET_H

#include "gil.h"

#include <fixedtime.h>

/* Adds the type Ticket and the alarm's functions. Nonzero, with an exception set, on failure. */
int ft_ticket_init(PyObject *module);

/* A new Ticket whose clock is running. A failure ends the process if @is_hook. */
PyObject *ft_ticket_new(struct fixed_time_interval *interval, uint64_t length, bool is_hook);

/* None, if a ticket can honour the interval's settings. */
PyObject *ft_ticket_allow(const struct fixed_time_interval *interval, bool is_hook);

/* native.c: raises fixedtime.Error for a negative errno, and returns NULL. */
PyObject *ft_raise_error(int error);

#endif
