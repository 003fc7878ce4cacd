// SPDX-License-Identifier: MIT
/* What an interval needs of greenlets, which take turns on one thread. */
#include "greenlets.h"

#define TRACER "fixedtime.tracer"
#define KEY "_fixedtime_call"

static PyObject *(*save_call)(void);

/* The program's own tracer, or None, while ours stands in its place. */
static __thread PyObject *displaced;

/* NULL until the module has been imported whole. Leaves any exception as it is. */
static PyObject *greenlet(void)
{
	PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet");

	if (!module || !PyModule_Check(module))
		return NULL;
	return PyDict_GetItemString(PyModule_GetDict(module), "settrace") ? module : NULL;
}

bool ft_greenlets_exist(void)
{
	return greenlet();
}

bool ft_greenlets_in_child(void)
{
	PyObject *running = PyObject_CallMethod(greenlet(), "getcurrent", NULL);
	PyObject *parent = running ? PyObject_GetAttrString(running, "parent") : NULL;
	bool is_child = parent != Py_None;

	Py_XDECREF(parent);
	Py_XDECREF(running);
	PyErr_Clear();
	return is_child;
}

static int discard(PyObject *result)
{
	Py_XDECREF(result);
	return result ? 0 : -1;
}

int ft_greenlets_watch(void)
{
	if (!displaced)
		displaced = PyObject_CallMethod(greenlet(), "settrace", "(O)",
						ft_interpreter_get(TRACER));
	return displaced ? 0 : -1;
}

int ft_greenlets_unwatch(void)
{
	PyObject *theirs = displaced;

	displaced = NULL;
	return theirs ? discard(PyObject_CallMethod(greenlet(), "settrace", "(N)", theirs)) : 0;
}

static int keep_with(PyObject *origin)
{
	PyObject *saved = save_call();
	PyObject *attributes = saved ? PyObject_GetAttrString(origin, "__dict__") : NULL;
	int error = attributes ? PyDict_SetItemString(attributes, KEY, saved) : -1;

	Py_XDECREF(attributes);
	Py_XDECREF(saved);
	return error;
}

static PyObject *on_switch(PyObject *Py_UNUSED(self), PyObject *arguments)
{
	PyObject *event, *origin, *target, *result = NULL, *theirs = displaced;

	/* A tracer that was set inside the interval may go on calling the one that it found. */
	if (!theirs)
		Py_RETURN_NONE;
	Py_INCREF(theirs);
	if (PyArg_ParseTuple(arguments, "O(OO)", &event, &origin, &target) && !keep_with(origin) &&
	    !ft_greenlets_unwatch())
		result = theirs == Py_None ? Py_BuildValue("")
					   : PyObject_CallObject(theirs, arguments);
	Py_DECREF(theirs);
	return result;
}

int ft_greenlets_take(PyObject **out)
{
	PyObject *running = PyObject_CallMethod(greenlet(), "getcurrent", NULL);
	PyObject *attributes = running ? PyObject_GetAttrString(running, "__dict__") : NULL;
	int error = attributes ? 0 : -1;

	*out = attributes ? PyDict_GetItemString(attributes, KEY) : NULL;
	Py_XINCREF(*out);
	if (*out)
		error = PyDict_DelItemString(attributes, KEY);
	Py_XDECREF(attributes);
	Py_XDECREF(running);
	return error;
}

static PyObject *gevent(void)
{
	return PyDict_GetItemString(PyImport_GetModuleDict(), "gevent.hub");
}

bool ft_greenlets_can_sleep(void)
{
	PyObject *hub = gevent() ? PyObject_CallMethod(gevent(), "_get_hub", NULL) : NULL;
	PyObject *running = hub ? PyObject_CallMethod(greenlet(), "getcurrent", NULL) : NULL;
	/* A thread may have no event loop, and the loop's own callbacks cannot sleep. */
	bool can = running && hub != Py_None && hub != running;

	Py_XDECREF(running);
	Py_XDECREF(hub);
	PyErr_Clear();
	return can;
}

int ft_greenlets_sleep(uint64_t ns)
{
	return discard(PyObject_CallMethod(gevent(), "sleep", "d", (double)ns / 1e9));
}

int ft_greenlets_init(PyObject *(*save)(void))
{
	static PyMethodDef definition = { "fixedtime_tracer", on_switch, METH_VARARGS, NULL };

	save_call = save;
	return ft_interpreter_keep(TRACER, PyCFunction_New(&definition, NULL));
}
