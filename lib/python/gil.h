/* SPDX-License-Identifier: MIT */
/* Keeps the GIL with one thread for the length of an interval. */
#ifndef FT_GIL_H
#define FT_GIL_H

/* The stable ABI: one build serves CPython 3.9 and every later version. */
#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Calls that return an int return 0, or -1 with an exception set. */
int ft_gil_init(void);

/* After this, no other thread asks for the GIL for twice @budget_ns. */
int ft_gil_reserve(uint64_t budget_ns);

/* Undoes one ft_gil_reserve(). It runs no bytecode, so the GIL stays with the caller. */
void ft_gil_unreserve(void);

#endif
