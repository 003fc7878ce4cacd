// SPDX-License-Identifier: MIT
/* Keeps objects in the dictionary that CPython gives each interpreter for its extensions. */
#include "interpreter.h"

/* Never called. Only its presence counts. */
extern void Py_NewInterpreterFromConfig(void) __attribute__((weak, visibility("default")));

static PyObject *own_dict(void)
{
	return PyInterpreterState_GetDict(PyInterpreterState_Get());
}

int ft_interpreter_keep(const char *key, PyObject *value)
{
	int error = value ? PyDict_SetItemString(own_dict(), key, value) : -1;

	Py_XDECREF(value);
	return error;
}

PyObject *ft_interpreter_get(const char *key)
{
	return PyDict_GetItemString(own_dict(), key);
}

bool ft_interpreter_is_main(void)
{
	return !PyInterpreterState_GetID(PyInterpreterState_Get());
}

bool ft_python_isolates(void)
{
	return Py_NewInterpreterFromConfig;
}
