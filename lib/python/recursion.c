// SPDX-License-Identifier: MIT
/*
 * Each level of a protected recursion has a Python frame and a C call of ours beside the
 * program's own frame. Both are given back, so the program goes about as deep as before.
 */
#include "recursion.h"

/* Shallow calls leave the limit alone, since it is the whole interpreter's. */
#define FIRST_REFUNDED 8

/* Unlike a plain Python call, each level takes some of the C stack, and that must not run out. */
#define LAST_REFUNDED 2000

static __thread unsigned int levels;

static bool is_refunded(unsigned long level)
{
	return level >= FIRST_REFUNDED && level <= LAST_REFUNDED;
}

static void add_to_limit(int frames)
{
	int limit = Py_GetRecursionLimit();

	if (limit < INT_MAX / 2 && limit + frames > 0)
		Py_SetRecursionLimit(limit + frames);
}

/* Each thread counts both kinds together up to CPython 3.11, and only C's calls from 3.12. */
static PyObject *call_refunded(PyObject *work, PyObject *positional, PyObject *keywords)
{
	int frames = ft_python_isolates();
	PyObject *result;

	add_to_limit(frames);
	Py_LeaveRecursiveCall();
	Py_LeaveRecursiveCall();
	result = PyObject_Call(work, positional, keywords);
	for (int i = 0; i < 2; i++)
		if (Py_EnterRecursiveCall(""))
			Py_CLEAR(result);
	add_to_limit(-frames);
	return result;
}

PyObject *ft_recursion_call(PyObject *work, PyObject *positional, PyObject *keywords)
{
	PyObject *result = is_refunded(++levels) ? call_refunded(work, positional, keywords)
						 : PyObject_Call(work, positional, keywords);

	levels--;
	return result;
}

/* sys.setrecursionlimit() would refuse to take the frames back in a call that is still deep. */
static PyObject *refund(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	unsigned long level;
	int frames;

	if (!PyArg_ParseTuple(arguments, "ki", &level, &frames))
		return NULL;
	if (is_refunded(level))
		add_to_limit(frames);
	Py_RETURN_NONE;
}

int ft_recursion_init(PyObject *module)
{
	static PyMethodDef functions[] = { { "refund", refund, METH_VARARGS, NULL }, { 0 } };

	return PyModule_AddFunctions(module, functions);
}
