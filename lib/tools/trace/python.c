// SPDX-License-Identifier: MIT
/*
 * Times the functions of a Python program, through the interpreter's profiling hook.
 * It knows no layout of CPython's, so one build serves 3.9 and later.
 */
#include "trace.h"

#include <patch/probe.h>
#include <string.h>

#define KNOWN_SIZE (1 << 16)

/* From CPython's headers. */
#define PY_FILE_INPUT 257
#define PY_METH_VARARGS 1
#define PY_TRACE_CALL 0
#define PY_TRACE_RETURN 3

struct py_method {
	const char *name;
	void *(*call)(void *self, void *arguments);
	int flags;
	const char *doc;
};

#define PYTHON_API(X)                                                             \
	X(int, PySys_AddAuditHook, int (*)(const char *, void *, void *), void *) \
	X(int, Py_IsInitialized, void)                                            \
	X(void, Py_DecRef, void *)                                                \
	X(void, PyErr_Clear, void)                                                \
	X(void, PyErr_Print, void)                                                \
	X(void *, PyDict_New, void)                                               \
	X(void *, PyDict_GetItemString, void *, const char *)                     \
	X(int, PyDict_SetItemString, void *, const char *, void *)                \
	X(void *, PyCFunction_NewEx, struct py_method *, void *, void *)          \
	X(void *, PyRun_StringFlags, const char *, int, void *, void *, void *)   \
	X(void *, PyObject_CallFunctionObjArgs, void *, ...)                      \
	X(void *, Py_BuildValue, const char *, ...)                               \
	X(char *, PyBytes_AsString, void *)                                       \
	X(void *, PyFrame_GetCode, void *)                                        \
	X(void, PyEval_SetProfile, int (*)(void *, void *, int, void *), void *)

static struct {
#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
	PYTHON_API(MEMBER)
} py;

static struct trace *trace;
static void *describe; /* of find/naming.py */

/* Each code object keeps a reference, so that its address is never reused. The GIL guards this. */
static struct known {
	void *code;
	struct trace_function *function;
} known[KNOWN_SIZE];
static size_t known_count;

static struct trace_function *look_up(void *frame)
{
	void *name = py.PyObject_CallFunctionObjArgs(describe, frame, NULL);
	const char *text = name ? py.PyBytes_AsString(name) : NULL;
	struct trace_function *function = NULL;

	if (!text)
		py.PyErr_Clear();
	else if (*text)
		function = ft_trace_named_function(trace, text);
	py.Py_DecRef(name);
	return function;
}

static struct trace_function *function_of(void *frame)
{
	void *code = py.PyFrame_GetCode(frame);
	size_t slot = ((uintptr_t)code >> 4) % KNOWN_SIZE;

	while (known[slot].code && known[slot].code != code)
		slot = (slot + 1) % KNOWN_SIZE;
	if (known[slot].code || known_count >= KNOWN_SIZE / 2) {
		py.Py_DecRef(code);
		return known[slot].function;
	}
	/* Claimed first, since another thread may run while the name is made. */
	known[slot].code = code;
	known_count++;
	known[slot].function = look_up(frame);
	return known[slot].function;
}

static int on_event(void *context, void *frame, int event, void *result)
{
	struct trace_function *function = event == PY_TRACE_CALL ? function_of(frame) : NULL;

	(void)context;
	if (function && function->wanted)
		ft_calls_enter(function, frame);
	else if (event == PY_TRACE_RETURN)
		ft_calls_leave(trace, frame, !result);
	return 0;
}

static void *follow_thread(void *self, void *arguments)
{
	(void)self;
	(void)arguments;
	py.PyEval_SetProfile(on_event, NULL);
	return py.Py_BuildValue("");
}

static void start(void)
{
	static struct py_method follow = { "follow", follow_thread, PY_METH_VARARGS, NULL };
	void *names = py.PyDict_New();
	void *function = py.PyCFunction_NewEx(&follow, NULL, NULL);

	if (!names || !function || py.PyDict_SetItemString(names, "follow_thread", function) ||
	    !py.PyRun_StringFlags(trace->text + trace->python_source, PY_FILE_INPUT, names, names,
				  NULL)) {
		py.PyErr_Print();
		ft_refuse("the interpreter did not run the tracer's Python code");
	}
	describe = py.PyDict_GetItemString(names, "describe");
	py.Py_DecRef(follow_thread(NULL, NULL));
}

/* No variable or option, not even -I or -S, turns an audit hook off. */
static int on_audit(const char *event, void *arguments, void *context)
{
	static bool started;

	(void)arguments;
	(void)context;
	if (!started && !strcmp(event, "exec") && py.Py_IsInitialized()) {
		started = true;
		start();
	}
	return 0;
}

static bool add_audit_hook(struct ft_frame *frame, struct ft_call *call)
{
	static bool added;

	(void)frame;
	(void)call;
	if (!added) {
		added = true;
		py.PySys_AddAuditHook(on_audit, NULL);
	}
	return false;
}

void ft_python_follow(struct trace *shared, const struct ft_object *interpreter)
{
	static struct ft_probe initialize = { .enter = add_audit_hook };

	if (trace)
		return;
	trace = shared;
#define BIND(result, name, ...)                                  \
	py.name = (void *)ft_symbol_address(interpreter, #name); \
	if (!py.name)                                            \
		ft_refuse("%s lacks %s; use CPython 3.9 or later", interpreter->path, #name);
	PYTHON_API(BIND)

	/* A library that dlopen() is still loading cannot be called yet. */
	if (interpreter->is_relocated)
		add_audit_hook(NULL, NULL);
	else
		ft_watch_place(&initialize, interpreter, "Py_InitializeFromConfig");
}
