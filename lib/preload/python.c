// SPDX-License-Identifier: MIT
/*
 * Starts the python: hooks in each interpreter of a CPython, embedded or not.
 *
 * A watch catches CPython while it sets itself up, and adds an audit hook. That
 * runs scripts/fixedtime/startup/sitecustomize.py as soon as an interpreter can
 * import, which is before the site module and any code of the program.
 *
 * The calls by which C runs a code object, as uWSGI and mod_wsgi do with a site's
 * file, raise no audit event. Watches on them raise RUN_EVENT for inprocess/watch.py.
 */
#include "runtime.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PY_FILE_INPUT 257
#define MARK "_fixedtime"
#define RUN_EVENT "fixedtime.run"

static const char script[] = "import _io, sys\n"
			     "MODES, _, __file__ = sys." MARK ".partition(':')\n"
			     "__name__ = 'fixedtime.startup'\n"
			     "with _io.FileIO(__file__) as _file:\n"
			     "    exec(compile(_file.read(), __file__, 'exec'))\n";

typedef int audit_hook(const char *event, void *arguments, void *context);

/* One copy of CPython. The helper is not linked against it, so a pointer stands for an object. */
struct python {
	const struct ft_runtime *runtime;
	const char *path;
	bool is_recent, is_audited;
	int (*add_audit_hook)(audit_hook *hook, void *context);
	int (*audit)(const char *event, const char *format, ...);
	void *(*get_from_sys)(const char *name);
	int (*set_in_sys)(const char *name, void *value);
	void *(*decode)(const char *text);
	void *(*new_dict)(void);
	void *(*run)(const char *source, int kind, void *globals, void *locals, void *flags);
	void (*print_error)(void);
};

struct watch {
	struct ft_probe probe;
	struct python *python;
	unsigned int code_argument; /* or 0 */
};

static void start_interpreter(const struct python *python)
{
	char text[2 * PATH_MAX];
	void *mark, *globals = python->new_dict();

	snprintf(text, sizeof(text), "%s:%s/sitecustomize.py", python->runtime->modes,
		 python->runtime->files);
	mark = python->decode(text);
	if (mark && globals && !python->set_in_sys(MARK, mark) &&
	    python->run(script, PY_FILE_INPUT, globals, globals, NULL))
		return;
	python->print_error();
	ft_target_refuse(&python->runtime->first, "%s could not start it; may it read %s?",
			 python->path, strchr(text, ':') + 1);
}

static int on_audit(const char *event, void *arguments, void *context)
{
	struct python *python = context;
	bool precedes_code = !strcmp(event, "import") || !strcmp(event, "exec") ||
			     !strcmp(event, "compile") || !strcmp(event, RUN_EVENT) ||
			     strstr(event, "cpython.run_");

	(void)arguments;
	/* An interpreter gets its streams last, just before it imports the site module. */
	if (precedes_code && !python->get_from_sys(MARK) && python->get_from_sys("__stdout__"))
		start_interpreter(python);
	/* A program may finalise CPython and initialise it again, as Apache does. */
	if (!strcmp(event, "cpython._PySys_ClearAuditHooks"))
		python->is_audited = false;
	return 0;
}

static void add_audit_hook(struct python *python)
{
	const struct ft_target *first = &python->runtime->first;

	if (python->is_audited)
		return;
	python->is_audited = true;
	if (!python->is_recent)
		ft_target_refuse(first, "that needs CPython 3.9 or later, and %s is older",
				 python->path);
	ft_runtime_starts(python->runtime);
	if (python->add_audit_hook(on_audit, python))
		ft_target_refuse(first, "%s takes no audit hook", python->path);
}

/* By now CPython has chosen the allocator that will free the hook. The caller holds the GIL. */
static bool on_running(struct ft_frame *frame, struct ft_call *call)
{
	const struct watch *watch = (const struct watch *)call->probe;
	uint64_t code = watch->code_argument ? ft_call_argument(call, watch->code_argument) : 0;
	int saved_errno = errno;

	(void)frame;
	add_audit_hook(watch->python);
	/* As with exec(), the code does not run if an audit hook raises an exception. */
	if (code && watch->python->audit(RUN_EVENT, "O", code))
		ft_call_finish(call, 0);
	errno = saved_errno;
	return false;
}

static struct ft_probe *new_watch(struct python *python, unsigned int code_argument)
{
	struct watch *watch = ft_allocate(sizeof(*watch));

	watch->probe.enter = on_running;
	watch->python = python;
	watch->code_argument = code_argument;
	return &watch->probe;
}

static bool try_watch(struct ft_probe *probe, const struct ft_object *object, const char *symbol)
{
	struct ft_function function;

	return ft_object_function(object, ft_symbol_address(object, symbol), 0, &function) &&
	       !ft_probe_place(probe, &function);
}

/* A service may be forbidden to change its code. A CPython that is linked in can do without. */
static void watch_start(struct python *python, const struct ft_object *object, const char *symbol,
			unsigned int code_argument)
{
	struct ft_probe *probe = new_watch(python, code_argument);

	if (!object->is_relocated)
		ft_watch_place(probe, object, symbol);
	else if (!try_watch(probe, object, symbol))
		add_audit_hook(python);
}

/* A build may have inlined any of these into another, so each needs its own watch. */
static void watch_runs(struct python *python, const struct ft_object *object)
{
	try_watch(new_watch(python, 1), object, "PyEval_EvalCodeEx");
	try_watch(new_watch(python, 2), object, "PyImport_ExecCodeModule");
	try_watch(new_watch(python, 2), object, "PyImport_ExecCodeModuleEx");
	try_watch(new_watch(python, 2), object, "PyImport_ExecCodeModuleObject");
	try_watch(new_watch(python, 2), object, "PyImport_ExecCodeModuleWithPathnames");
}

static void *need(struct python *python, const struct ft_object *object, const char *symbol)
{
	void *address = (void *)ft_symbol_address(object, symbol);

	python->is_recent &= !!address;
	return address;
}

void ft_python_watch(const struct ft_runtime *runtime, const struct ft_object *object)
{
	struct python *python;

	if (ft_symbol_address(object, "pypy_main_startup"))
		ft_target_refuse(&runtime->first, "that needs CPython, and %s is PyPy",
				 object->path);
	if (!ft_symbol_address(object, "PyEval_EvalCode"))
		return;
	python = ft_allocate(sizeof(*python));
	python->runtime = runtime;
	python->path = ft_copy(object->path, strlen(object->path));
	python->is_recent = ft_symbol_address(object, "PyInterpreterState_Get");
	python->add_audit_hook = need(python, object, "PySys_AddAuditHook");
	python->audit = need(python, object, "PySys_Audit");
	python->get_from_sys = need(python, object, "PySys_GetObject");
	python->set_in_sys = need(python, object, "PySys_SetObject");
	python->decode = need(python, object, "PyUnicode_DecodeFSDefault");
	python->new_dict = need(python, object, "PyDict_New");
	python->run = need(python, object, "PyRun_StringFlags");
	python->print_error = need(python, object, "PyErr_Print");

	/* Starting calls both many times, so it does not matter which calls a build has inlined. */
	watch_start(python, object, "PyEval_EvalCode", 1);
	if (!python->is_recent)
		return;
	watch_start(python, object, "PyImport_ImportModuleLevelObject", 0);
	watch_runs(python, object);
}
