/* SPDX-License-Identifier: MIT */
/* What an interval needs of greenlets, which take turns on one thread. */
#ifndef FT_PYTHON_GREENLETS_H
#define FT_PYTHON_GREENLETS_H

#include "gil.h"

/* Calls that return an int return 0, or -1 with an exception set. None may be set before. */
int ft_greenlets_init(PyObject *(*save)(void));

/* The others need this to be true. */
bool ft_greenlets_exist(void);

/* Whether the running greenlet is not its thread's first. */
bool ft_greenlets_in_child(void);

/*
 * At this thread's next switch, calls save() once, and keeps the object that
 * it returns with the greenlet that was left. The second call cancels that.
 */
int ft_greenlets_watch(void);
int ft_greenlets_unwatch(void);

/* Takes back what was kept with the running greenlet; *@out is NULL if nothing was. */
int ft_greenlets_take(PyObject **out);

/* The second lets gevent's other greenlets run for this long, if the first allows it. */
bool ft_greenlets_can_sleep(void);
int ft_greenlets_sleep(uint64_t ns);

#endif
