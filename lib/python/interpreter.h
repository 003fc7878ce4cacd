/* SPDX-License-Identifier: MIT */
/* What belongs to one interpreter. No object may be shared, since each may have its own GIL. */
#ifndef FT_PYTHON_INTERPRETER_H
#define FT_PYTHON_INTERPRETER_H

/*
 * The limited API lets one build serve several versions of CPython. But gil.c goes beyond it,
 * so scripts/fixedtime/inprocess/extension.py admits only the versions that were tested.
 */
#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/* Keeps @value, whose reference it takes. Nonzero, with an exception set, if that is NULL. */
int ft_interpreter_keep(const char *key, PyObject *value);

/* A borrowed reference. Leaves any exception as it is. */
PyObject *ft_interpreter_get(const char *key);

bool ft_interpreter_is_main(void);

/* Whether this is CPython 3.12 or later, which has isolated interpreters. */
bool ft_python_isolates(void);

#endif
