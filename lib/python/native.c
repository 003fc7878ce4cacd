// SPDX-License-Identifier: MIT
/*
 * The extension module fixedtime._native, which scripts/fixedtime/_native.pyi describes.
 *
 * Intervals open and close in C because a signal handler may raise an exception
 * between any two bytecodes, and that must not skip the pad.
 */
#include "gil.h"

#include "core/private.h"
#include "core/registry.h"

#define CO_COROUTINE 0x80
#define CO_ASYNC_GENERATOR 0x200

struct span {
	PyObject base;
	struct fixed_time_interval *interval;
	uint64_t length;
};

static PyObject *error_type;

static __thread unsigned int depth;
/* The frame of the coroutine whose "with" opened this thread's outermost interval. */
static __thread PyObject *opener;

static PyObject *raise_error(int error)
{
	PyObject *text, *arguments;

	PyErr_Clear(); /* the work's own exception is a result, and is discarded like one */
	text = PyUnicode_DecodeFSDefault(fixed_time_error());
	arguments = text ? Py_BuildValue("iN", -error, text) : NULL;
	if (arguments)
		PyErr_SetObject(error_type, arguments);
	Py_XDECREF(arguments);
	return NULL;
}

/* Gives up @object, which may be NULL, for one of its attributes. */
static PyObject *step_to(PyObject *object, const char *name)
{
	PyObject *attribute = object ? PyObject_GetAttrString(object, name) : NULL;

	Py_XDECREF(object);
	return attribute;
}

static PyObject *current_frame(void)
{
	PyObject *frame = (PyObject *)PyEval_GetFrame() ?: Py_None;

	Py_INCREF(frame);
	return frame;
}

/* Sets *@out to a new reference if the caller is a coroutine. */
static int find_coroutine(PyObject **out)
{
	PyObject *flags;

	if (!PyEval_GetFrame())
		return 0;
	flags = step_to(step_to(current_frame(), "f_code"), "co_flags");
	if (!flags)
		return -1;
	if (PyLong_AsLong(flags) & (CO_COROUTINE | CO_ASYNC_GENERATOR))
		*out = current_frame();
	Py_DECREF(flags);
	return 0;
}

/* Another task's interval would only nest in that of a suspended one, and end with no pad. */
static int check_opener_runs(void)
{
	PyObject *frame = current_frame();
	bool runs;

	while (frame && frame != Py_None && frame != opener)
		frame = step_to(frame, "f_back");
	if (!frame)
		return -1;
	runs = frame == opener;
	Py_DECREF(frame);
	if (!runs)
		PyErr_SetString(
			PyExc_RuntimeError,
			"another task is suspended inside an interval; move its await out of the with block");
	return runs ? 0 : -1;
}

static uint64_t budget_of(const struct span *span)
{
	unsigned __int128 ns =
		(unsigned __int128)span->length * span->interval->value[FT_KEY_PER_UNIT] +
		span->interval->value[FT_KEY_BUDGET];

	return ns < FT_MAX_TIME_NS ? (uint64_t)ns : FT_MAX_TIME_NS;
}

static int begin(const struct span *span)
{
	int error;

	if (!span->interval) {
		PyErr_SetString(PyExc_ValueError, "the interval's __init__ has not run");
		return -1;
	}
	if (opener && check_opener_runs())
		return -1;
	if (!depth && ft_gil_reserve(budget_of(span)))
		return -1;
	error = ft_swept_begin(span->interval, span->length);
	if (error) {
		if (!depth)
			ft_gil_unreserve();
		raise_error(error);
		return -1;
	}
	depth++;
	return 0;
}

static int end(const struct span *span)
{
	int error = ft_swept_end(span->interval);

	/* After any other error the interval is closed. */
	if (error != -EINVAL && depth && !--depth) {
		ft_gil_unreserve();
		Py_CLEAR(opener);
	}
	if (error)
		raise_error(error);
	return error;
}

static PyObject *span_enter(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	PyObject *coroutine = NULL;

	if ((!depth && find_coroutine(&coroutine)) || begin((struct span *)self)) {
		Py_XDECREF(coroutine);
		return NULL;
	}
	if (coroutine)
		opener = coroutine;
	Py_RETURN_NONE;
}

static PyObject *span_exit(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	if (end((struct span *)self))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *span_call(PyObject *self, PyObject *arguments)
{
	PyObject *work, *positional, *keywords, *result;

	if (!PyArg_ParseTuple(arguments, "OO!O!", &work, &PyTuple_Type, &positional, &PyDict_Type,
			      &keywords) ||
	    begin((struct span *)self))
		return NULL;
	result = PyObject_Call(work, positional, keywords);
	if (end((struct span *)self))
		Py_CLEAR(result);
	return result;
}

/* An "O&" converter: the "K" format would let a negative number wrap around. */
static int to_unsigned(PyObject *number, void *out)
{
	*(uint64_t *)out = PyLong_AsUnsignedLongLong(number);
	return !PyErr_Occurred();
}

static PyObject *span_lookup(PyObject *self, PyObject *arguments)
{
	const char *name;
	int error;

	if (!PyArg_ParseTuple(arguments, "s", &name))
		return NULL;
	error = fixed_time_lookup(name, &((struct span *)self)->interval);
	if (error)
		return raise_error(error);
	Py_RETURN_NONE;
}

static PyObject *span_create(PyObject *self, PyObject *arguments)
{
	struct fixed_time_options options = { .size = sizeof(options) };
	const char *name;
	int error;

	if (!PyArg_ParseTuple(arguments, "sO&O&O&O&O&II", &name, to_unsigned, &options.budget_ns,
			      to_unsigned, &options.per_unit_ns, to_unsigned, &options.penalty_ns,
			      to_unsigned, &options.refill_ns, to_unsigned, &options.max_overtimes,
			      &options.wait, &options.require))
		return NULL;
	error = fixed_time_create(name, &options, &((struct span *)self)->interval);
	if (error)
		return raise_error(error);
	Py_RETURN_NONE;
}

static PyObject *span_scale(PyObject *self, PyObject *length)
{
	if (!to_unsigned(length, &((struct span *)self)->length))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *span_stats(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	struct fixed_time_stats stats = { .size = sizeof(stats) };
	int error = fixed_time_get_stats(((struct span *)self)->interval, &stats);

	if (error)
		return raise_error(error);
	return Py_BuildValue("Ikkkk", stats.level, stats.calls, stats.overtimes, stats.violations,
			     stats.refusals);
}

static PyObject *list_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
	const struct ft_hook *hooks;
	const char *path;
	PyObject *list;
	size_t count;
	int error = ft_policy_hooks(&hooks, &count, &path);

	if (error)
		return raise_error(error);
	list = PyList_New((Py_ssize_t)count);
	for (size_t i = 0; list && i < count; i++) {
		PyObject *row =
			Py_BuildValue("yyyI", hooks[i].section, hooks[i].text, path, hooks[i].line);

		if (!row || PyList_SetItem(list, (Py_ssize_t)i, row))
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *show_hook(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	const char *section, *target;
	int live;

	if (!PyArg_ParseTuple(arguments, "ssp", &section, &target, &live))
		return NULL;
	ft_status_hook(section, target, live ? FT_HOOK_LIVE : FT_HOOK_PENDING, "");
	Py_RETURN_NONE;
}

static PyMethodDef span_methods[] = {
	{ "__enter__", span_enter, METH_NOARGS, "Opens the interval on this thread." },
	{ "__exit__", span_exit, METH_VARARGS, "Returns at the deadline." },
	{ "_call", span_call, METH_VARARGS, NULL },
	{ "_lookup", span_lookup, METH_VARARGS, NULL },
	{ "_create", span_create, METH_VARARGS, NULL },
	{ "_scale", span_scale, METH_O, NULL },
	{ "_stats", span_stats, METH_NOARGS, NULL },
	{ 0 },
};

static PyType_Spec span_spec = {
	.name = "fixedtime._native.Span",
	.basicsize = sizeof(struct span),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = (PyType_Slot[]){ { Py_tp_methods, span_methods }, { 0 } },
};

static PyMethodDef functions[] = {
	{ "list_hooks", list_hooks, METH_NOARGS, NULL },
	{ "show_hook", show_hook, METH_VARARGS, NULL },
	{ 0 },
};

static PyModuleDef definition = {
	.m_base = PyModuleDef_HEAD_INIT,
	.m_name = "fixedtime._native",
	.m_size = -1,
	.m_methods = functions,
};

static int add(PyObject *module, const char *name, PyObject *value)
{
	return !value || PyObject_SetAttrString(module, name, value);
}

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (!module)
		return NULL;
	error_type = PyErr_NewExceptionWithDoc(
		"fixedtime.Error", "A failure of libfixedtime: errno, and the cause in strerror.",
		PyExc_OSError, NULL);
	if (add(module, "Error", error_type) || add(module, "Span", PyType_FromSpec(&span_spec)) ||
	    ft_gil_init())
		Py_CLEAR(module);
	return module;
}
