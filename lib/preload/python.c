// SPDX-License-Identifier: MIT
/*
 * Starts the python: hooks in each interpreter of a CPython, embedded or not.
 *
 * A watch catches CPython while it sets itself up, and adds an audit hook. That
 * runs scripts/fixedtime/startup/sitecustomize.py as soon as an interpreter can
 * import, which is before the site module and any code of the program.
 */
#include "runtime.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PY_FILE_INPUT 257
#define MARK "_fixedtime"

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
			     !strcmp(event, "compile") || strstr(event, "cpython.run_");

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
	int saved_errno = errno;

	(void)frame;
	add_audit_hook(((struct watch *)call->probe)->python);
	errno = saved_errno;
	return false;
}

static void place_watch(struct python *python, const struct ft_object *object, const char *symbol)
{
	struct watch *watch = ft_allocate(sizeof(*watch));
	struct ft_function function;

	watch->probe.enter = on_running;
	watch->python = python;
	/* A service may be forbidden to change its code. A CPython that is linked in can do without. */
	if (!object->is_relocated)
		ft_watch_place(&watch->probe, object, symbol);
	else if (!ft_object_function(object, ft_symbol_address(object, symbol), 0, &function) ||
		 ft_probe_place(&watch->probe, &function))
		add_audit_hook(python);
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
	python->get_from_sys = need(python, object, "PySys_GetObject");
	python->set_in_sys = need(python, object, "PySys_SetObject");
	python->decode = need(python, object, "PyUnicode_DecodeFSDefault");
	python->new_dict = need(python, object, "PyDict_New");
	python->run = need(python, object, "PyRun_StringFlags");
	python->print_error = need(python, object, "PyErr_Print");

	/* Starting calls both many times, so it does not matter which calls a build has inlined. */
	place_watch(python, object, "PyEval_EvalCode");
	if (python->is_recent)
		place_watch(python, object, "PyImport_ImportModuleLevelObject");
}
