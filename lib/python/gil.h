/* SPDX-License-Identifier: MIT */
/* Keeps the GIL with one thread for the length of an interval, and tells when that failed. */
#ifndef FT_GIL_H
#define FT_GIL_H

/* The stable ABI: one build serves CPython 3.9 and every later version. */
#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/* Returns 0, or -1 with an exception set. */
int ft_gil_init(void);

/* False in an interpreter whose GIL was not found. Do not reserve it then. */
bool ft_gil_is_known(void);

/* Returns the time until which no other thread asks for the GIL: twice @budget_ns, or more. */
uint64_t ft_gil_reserve(uint64_t budget_ns);
uint64_t ft_gil_now_ns(void);

/* Undoes one ft_gil_reserve(). The GIL stays with the caller. */
void ft_gil_unreserve(void);

/* The second tells whether the calling thread has let go of the GIL since the first. */
void ft_gil_mark(void);
bool ft_gil_was_released(void);

/* Whether the interpreter has a thread besides the caller. */
bool ft_gil_is_shared(void);

#endif
