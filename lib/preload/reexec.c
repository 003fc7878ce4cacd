// SPDX-License-Identifier: MIT
/*
 * Keeps a program protected when it starts itself anew with a cleared
 * environment, as nginx does when its package is upgraded. Other programs get
 * the environment that they are given: a login shell must not inherit hooks.
 */
#include "target.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The first two protect; the rest only qualify them. */
static const char *const prefixes[] = { "LD_PRELOAD=", "FIXEDTIME_POLICY=", "FIXEDTIME_PROFILE=",
					"FIXEDTIME_RUNTIMES=", "FIXEDTIME_CLOCK=" };
#define COUNT (sizeof(prefixes) / sizeof(*prefixes))

/* Copies, since servers overwrite their environment with a process title. */
static const char *saved[COUNT];
static const char *program;

static const char *find(const char *const *environment, const char *prefix)
{
	for (; environment && *environment; environment++)
		if (!strncmp(*environment, prefix, strlen(prefix)))
			return *environment;
	return NULL;
}

static bool is_lost(const char *const *environment, size_t index)
{
	return saved[index] && !find(environment, prefixes[index]);
}

/* This may run after vfork(), or in a signal handler, so it cannot use malloc(). */
static const char **with_saved(const char *const *given)
{
	const char **whole;
	size_t count = 0;

	while (given && given[count])
		count++;
	whole = mmap(NULL, (count + COUNT + 1) * sizeof(*whole), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (whole == MAP_FAILED)
		ft_refuse("out of memory while %s restarts itself", program);
	for (size_t i = 0; i < count; i++)
		whole[i] = given[i];
	for (size_t i = 0; i < COUNT; i++)
		if (is_lost(given, i))
			whole[count++] = saved[i];
	return whole;
}

static bool on_execve(struct ft_frame *frame, struct ft_call *call)
{
	const char *const *given = (const void *)call->arguments[2];
	const char *path = (const char *)call->arguments[0];
	bool in_callback = ft_set_in_callback(true);
	int saved_errno = errno;

	(void)frame;
	/* After an upgrade, the program's path and the running file are two files. */
	if ((is_lost(given, 0) || is_lost(given, 1)) &&
	    (ft_is_same_file(path, program) || ft_is_same_file(path, "/proc/self/exe")))
		call->arguments[2] = (uintptr_t)with_saved(given);
	errno = saved_errno;
	ft_set_in_callback(in_callback);
	return false;
}

static void remember(const struct ft_object *object)
{
	program = ft_copy(object->path, strlen(object->path));
	for (size_t i = 0; i < COUNT; i++) {
		const char *entry = find((const char *const *)environ, prefixes[i]);

		saved[i] = entry ? ft_copy(entry, strlen(entry)) : NULL;
	}
}

void ft_reexec_watch(const struct ft_object *object)
{
	if (object->is_program) {
		remember(object);
	} else if (ft_object_is_named(object, "libc.so.6")) {
		struct ft_probe *probe = ft_allocate(sizeof(*probe));

		probe->enter = on_execve;
		ft_watch_place(probe, object, "execve");
	}
}
