// SPDX-License-Identifier: MIT
/*
 * The extension module fixedtime._native, which scripts/fixedtime/_native.pyi describes.
 *
 * Intervals open and close in C because a signal handler may raise an exception
 * between any two bytecodes, and that must not skip the pad.
 */
#include "call.h"
#include "recursion.h"
#include "reply.h"
#include "ticket.h"

#include <pthread.h>

#include "core/private.h"

#define CO_COROUTINE 0x80
#define CO_ASYNC_GENERATOR 0x200

struct span {
	PyObject base;
	struct fixed_time_interval *interval;
	uint64_t length;
};

#define LAZY                                                                        \
	"is a generator or coroutine whose work runs after the call has returned; " \
	"protect the plain function or the async def that does the work"

#define ERROR_TYPE "fixedtime.Error"

/* These are static types, and so the same in every interpreter. */
static PyObject *lazy_types[3];

/* The frame of the coroutine whose "with" opened this thread's outermost interval. */
static __thread PyObject *opener;

PyObject *ft_raise_error(int error)
{
	PyObject *text, *arguments;

	PyErr_Clear(); /* the work's own exception is a result, and is discarded like one */
	text = PyUnicode_DecodeFSDefault(fixed_time_error());
	arguments = text ? Py_BuildValue("iN", -error, text) : NULL;
	if (arguments)
		PyErr_SetObject(ft_interpreter_get(ERROR_TYPE), arguments);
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
			"another task is suspended inside an interval; write async with, or move its await out of the block");
	return runs ? 0 : -1;
}

/* A hook cannot raise, since to its caller that would look like the function's own exception. */
static int check(int error, bool is_hook)
{
	if (error < 0 && is_hook)
		ft_die("%s", fixed_time_error());
	if (error < 0)
		ft_raise_error(error);
	return error;
}

static int check_initialised(const struct span *span)
{
	if (!span->interval)
		PyErr_SetString(PyExc_ValueError, "the interval's __init__ has not run");
	return span->interval ? 0 : -1;
}

static int begin(const struct span *span, bool is_hook)
{
	if (check_initialised(span) || (opener && check_opener_runs()))
		return -1;
	return check(ft_call_begin(span->interval, span->length), is_hook);
}

static int end(const struct span *span, bool is_hook)
{
	int error = ft_call_end(span->interval);

	if (opener && !ft_call_outermost())
		Py_CLEAR(opener);
	return check(error, is_hook);
}

static PyObject *span_enter(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	PyObject *coroutine = NULL;

	if ((!ft_call_outermost() && find_coroutine(&coroutine)) ||
	    begin((struct span *)self, false)) {
		Py_XDECREF(coroutine);
		return NULL;
	}
	if (coroutine)
		opener = coroutine;
	Py_RETURN_NONE;
}

static PyObject *span_exit(PyObject *self, PyObject *Py_UNUSED(arguments))
{
	if (end((struct span *)self, false))
		return NULL;
	Py_RETURN_NONE;
}

static bool is_lazy(PyObject *result)
{
	PyObject *type = (PyObject *)Py_TYPE(result);

	return type == lazy_types[0] || type == lazy_types[1] || type == lazy_types[2];
}

static PyObject *do_work(PyObject *work, PyObject *positional, PyObject *keywords)
{
	PyObject *result = ft_recursion_call(work, positional, keywords);

	if (result && is_lazy(result)) {
		Py_CLEAR(result);
		PyErr_Format(PyExc_TypeError, "the result of %R " LAZY, work);
	}
	return result;
}

static PyObject *call(const struct span *span, PyObject *arguments, bool is_hook)
{
	PyObject *work, *positional, *keywords, *result;
	/* A hook guards a function and the wrappers around it, but a call counts once. */
	bool is_own = !is_hook || ft_call_outermost() != span->interval || opener;

	if (!PyArg_ParseTuple(arguments, "OO!O!", &work, &PyTuple_Type, &positional, &PyDict_Type,
			      &keywords) ||
	    (is_own && begin(span, is_hook)))
		return NULL;
	result = do_work(work, positional, keywords);
	if (is_own && end(span, is_hook))
		Py_CLEAR(result);
	return result;
}

static PyObject *span_call(PyObject *self, PyObject *arguments)
{
	return call((struct span *)self, arguments, false);
}

static PyObject *call_until_reply(const struct span *span, PyObject *arguments)
{
	PyObject *work, *positional, *keywords, *result;
	bool was_inside;

	if (!PyArg_ParseTuple(arguments, "OO!O!", &work, &PyTuple_Type, &positional, &PyDict_Type,
			      &keywords))
		return NULL;
	was_inside = ft_call_hold(span->interval);
	result = do_work(work, positional, keywords);
	ft_call_leave_held(was_inside);
	return result;
}

static PyObject *span_call_hooked(PyObject *self, PyObject *arguments)
{
	if (ft_call_is_held(((struct span *)self)->interval))
		return call_until_reply((struct span *)self, arguments);
	return call((struct span *)self, arguments, true);
}

static PyObject *span_take(PyObject *self, PyObject *is_hook)
{
	const struct span *span = (struct span *)self;

	if (check_initialised(span))
		return NULL;
	return ft_ticket_new(span->interval, span->length, is_hook == Py_True);
}

static PyObject *span_allow_ticket(PyObject *self, PyObject *is_hook)
{
	const struct span *span = (struct span *)self;

	return check_initialised(span) ? NULL : ft_ticket_allow(span->interval, is_hook == Py_True);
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
		return ft_raise_error(error);
	Py_RETURN_NONE;
}

static PyObject *span_create(PyObject *self, PyObject *arguments)
{
	struct fixed_time_options options = { .size = sizeof(options) };
	const char *name;
	int error;

	if (!PyArg_ParseTuple(arguments, "sO&O&O&O&O&IIO&I", &name, to_unsigned, &options.budget_ns,
			      to_unsigned, &options.per_unit_ns, to_unsigned, &options.penalty_ns,
			      to_unsigned, &options.refill_ns, to_unsigned, &options.max_overtimes,
			      &options.wait, &options.require, to_unsigned, &options.stalls,
			      &options.flags))
		return NULL;
	error = fixed_time_create(name, &options, &((struct span *)self)->interval);
	if (error)
		return ft_raise_error(error);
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
		return ft_raise_error(error);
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
		return ft_raise_error(error);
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

static PyObject *die(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	const char *message;

	if (!PyArg_ParseTuple(arguments, "s", &message))
		return NULL;
	ft_die("%s", message);
}

/* Code objects are immutable, but one that is about to run cannot be exchanged for another. */
static PyObject *replace_item(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	PyObject *tuple, *item, *offset, *old, **slot;
	Py_ssize_t index;

	if (!PyArg_ParseTuple(arguments, "O!nO", &PyTuple_Type, &tuple, &index, &item))
		return NULL;
	old = PyTuple_GetItem(tuple, index);
	offset = old ? PyObject_GetAttrString((PyObject *)&PyTuple_Type, "__basicsize__") : NULL;
	if (!offset)
		return NULL;
	slot = (PyObject **)((char *)tuple + PyLong_AsSsize_t(offset)) + index;
	Py_DECREF(offset);
	if (*slot != old)
		return PyErr_Format(PyExc_SystemError, "this Python lays its tuples out anew");
	Py_INCREF(item);
	*slot = item;
	return old;
}

static PyMethodDef span_methods[] = {
	{ "__enter__", span_enter, METH_NOARGS, "Opens the interval on this thread." },
	{ "__exit__", span_exit, METH_VARARGS, "Returns at the deadline." },
	{ "_call", span_call, METH_VARARGS, NULL },
	{ "_call_hooked", span_call_hooked, METH_VARARGS, NULL },
	{ "_take", span_take, METH_O, NULL },
	{ "_allow_ticket", span_allow_ticket, METH_O, NULL },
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
	{ "die", die, METH_VARARGS, NULL },
	{ "list_hooks", list_hooks, METH_NOARGS, NULL },
	{ "replace_item", replace_item, METH_VARARGS, NULL },
	{ "show_hook", show_hook, METH_VARARGS, NULL },
	{ 0 },
};

static int add(PyObject *module, const char *name, PyObject *value)
{
	int error = !value || PyObject_SetAttrString(module, name, value);

	Py_XDECREF(value);
	return error;
}

static int find_lazy_types(void)
{
	static const char *const names[] = { "GeneratorType", "CoroutineType",
					     "AsyncGeneratorType" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		lazy_types[i] = step_to(PyImport_ImportModule("types"), names[i]);
		if (!lazy_types[i])
			return -1;
	}
	return 0;
}

static void on_fork(void)
{
	opener = NULL;
	ft_call_fork();
}

static void follow_forks(void)
{
	if (pthread_atfork(NULL, NULL, on_fork))
		ft_die("cannot follow the forks of Python: out of memory");
}

static PyObject *new_error_type(void)
{
	return PyErr_NewExceptionWithDoc(
		"fixedtime.Error", "A failure of libfixedtime: errno, and the cause in strerror.",
		PyExc_OSError, NULL);
}

/* Once in each interpreter. */
static int fill(PyObject *module)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, follow_forks);
	return -(ft_interpreter_keep(ERROR_TYPE, new_error_type()) ||
		 PyObject_SetAttrString(module, "Error", ft_interpreter_get(ERROR_TYPE)) ||
		 add(module, "Span", PyType_FromSpec(&span_spec)) ||
		 add(module, "IN_MAIN_INTERPRETER", PyBool_FromLong(ft_interpreter_is_main())) ||
		 PyModule_AddStringConstant(module, "LAZY", LAZY) ||
		 PyModule_AddIntConstant(module, "KEEP_BUDGET", FIXED_TIME_KEEP_BUDGET) ||
		 find_lazy_types() || ft_call_init(module) || ft_ticket_init(module) ||
		 ft_recursion_init(module));
}

PyMODINIT_FUNC PyInit__native(void)
{
	/* The first is Py_mod_multiple_interpreters with Py_MOD_PER_INTERPRETER_GIL_SUPPORTED. */
	static PyModuleDef_Slot slots[] = { { 3, (void *)2 }, { Py_mod_exec, fill }, { 0 } };
	static PyModuleDef definition = {
		.m_base = PyModuleDef_HEAD_INIT,
		.m_name = "fixedtime._native",
		.m_methods = functions,
	};

	definition.m_slots = ft_python_isolates() ? slots : slots + 1;
	return PyModuleDef_Init(&definition);
}
