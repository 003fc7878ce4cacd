// SPDX-License-Identifier: MIT
/* Loads the given libpython as a plug-in, and runs a script in each of three interpreters. */
#include <dlfcn.h>
#include <stdio.h>

static void *python;

static void *call(const char *name)
{
	return ((void *(*)(void))dlsym(python, name))();
}

static int call_with(const char *name, const void *argument)
{
	return ((int (*)(const void *))dlsym(python, name))(argument);
}

int main(int argc, char **argv)
{
	void *first, *second;
	int failed;

	python = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	if (!python) {
		fputs("usage: bindings-embedded LIBPYTHON SOURCE\n", stderr);
		return 2;
	}
	call("Py_Initialize");
	failed = call_with("PyRun_SimpleString", argv[2]);

	first = call("PyThreadState_Get");
	second = call("Py_NewInterpreter");
	failed |= call_with("PyRun_SimpleString", argv[2]);
	call_with("Py_EndInterpreter", second);
	call_with("PyThreadState_Swap", first);
	call("Py_Finalize");

	call("Py_Initialize");
	failed |= call_with("PyRun_SimpleString", argv[2]);
	call("Py_Finalize");
	return !!failed;
}
