/* SPDX-License-Identifier: MIT */
/* Keeps the frames that protection adds from counting against the program's recursion limit. */
#ifndef FT_PYTHON_RECURSION_H
#define FT_PYTHON_RECURSION_H

#include "interpreter.h"

/* PyObject_Call(), for a method of a span that a frame of ours has called. */
PyObject *ft_recursion_call(PyObject *work, PyObject *positional, PyObject *keywords);

/* Adds the coroutines' counterpart. Nonzero, with an exception set, on failure. */
int ft_recursion_init(PyObject *module);

#endif
