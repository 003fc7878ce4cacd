/* SPDX-License-Identifier: MIT */
/* Keeps the GIL with one thread for the length of an interval, and tells when that failed. */
#ifndef FT_GIL_H
#define FT_GIL_H

#include "interpreter.h"

/* Finds this interpreter's GIL. Returns 0, or -1 with an exception set. */
int ft_gil_init(void);

/* Returns the time until which no other thread asks for the GIL: twice @budget_ns, or more. */
uint64_t ft_gil_reserve(uint64_t budget_ns);
uint64_t ft_gil_now_ns(void);

/* Undoes one ft_gil_reserve(). The GIL stays with the caller. */
void ft_gil_unreserve(void);

/* In the child of a fork: gives up every reservation, and the mark. */
void ft_gil_fork(void);

/* The second tells whether the calling thread has let go of the GIL since the first. */
void ft_gil_mark(void);
bool ft_gil_was_released(void);

/* Whether the interpreter has a thread besides the caller. */
bool ft_gil_is_shared(void);

#endif
