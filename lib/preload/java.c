// SPDX-License-Identifier: MIT
/*
 * Adds the agent behind java: hooks to the options of each JVM, embedded or not.
 * A JVM whose agent fails does not start.
 */
#include "runtime.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN_OPTIONS 3

/* JavaVMOption and JavaVMInitArgs of the JNI specification; the helper builds without a JDK. */
struct option {
	const char *text;
	void *extra;
};

struct arguments {
	int32_t version, count;
	struct option *options;
	uint8_t ignores_unknown;
};

struct watch {
	struct ft_probe probe;
	const struct ft_runtime *runtime;
	const char *path;
	bool is_recent;
};

/* The JVM lies in lib/server, and the native half of java.instrument in lib. */
static void check_fit(const struct watch *watch)
{
	const char *slash = strrchr(watch->path, '/') ?: watch->path;
	char path[PATH_MAX];

	if (!watch->is_recent)
		ft_target_refuse(&watch->runtime->first,
				 "that needs a JVM of Java 11 or later, and %s is none",
				 watch->path);
	snprintf(path, sizeof(path), "%.*s/../libinstrument.so", (int)(slash - watch->path),
		 watch->path);
	if (access(path, F_OK))
		ft_target_refuse(
			&watch->runtime->first,
			"the runtime of %s lacks the module java.instrument; link it again with \"jlink --add-modules java.instrument,...\"",
			watch->path);
}

/* Takes the first of the paths that @files lists between colons. */
static struct option next_option(const char *opening, const char **files, const char *modes)
{
	int length = (int)strcspn(*files, ":");
	char text[2 * PATH_MAX];

	snprintf(text, sizeof(text), "%s%.*s%s%s", opening, length, *files, modes ? "=" : "",
		 modes ?: "");
	*files += length + !!(*files)[length];
	return (struct option){ .text = ft_copy(text, strlen(text)) };
}

/*
 * First in the list, so that the hooks are placed before another agent there starts.
 * The JNI library comes as an agent too, since Java 24 warns of System.load(), and
 * the option that allows it would allow the program's own code the same.
 */
static struct arguments *with_agent(const struct ft_runtime *runtime, const struct arguments *given)
{
	struct arguments *whole = ft_allocate(sizeof(*whole));
	const char *files = runtime->files;

	*whole = *given;
	whole->count += OWN_OPTIONS;
	whole->options = ft_allocate((size_t)whole->count * sizeof(*whole->options));
	whole->options[0] = next_option("-javaagent:", &files, runtime->modes);
	whole->options[1] = next_option("-Xbootclasspath/a:", &files, NULL);
	whole->options[2] = next_option("-agentpath:", &files, NULL);
	for (int32_t i = 0; i < given->count; i++)
		whole->options[OWN_OPTIONS + i] = given->options[i];
	return whole;
}

static bool on_create(struct ft_frame *frame, struct ft_call *call)
{
	const struct watch *watch = (const struct watch *)call->probe;
	const struct ft_runtime *runtime = watch->runtime;
	int saved_errno = errno;

	(void)frame;
	check_fit(watch);
	ft_runtime_starts(runtime);
	call->arguments[2] = (uintptr_t)with_agent(runtime, (void *)call->arguments[2]);
	errno = saved_errno;
	return false;
}

void ft_java_watch(const struct ft_runtime *runtime, const struct ft_object *object)
{
	struct watch *watch;

	if (!ft_symbol_address(object, "JNI_CreateJavaVM"))
		return;
	watch = ft_allocate(sizeof(*watch));
	watch->probe.enter = on_create;
	watch->runtime = runtime;
	watch->path = ft_copy(object->path, strlen(object->path));
	watch->is_recent = ft_symbol_address(object, "JVM_GetNestHost");
	ft_watch_place(&watch->probe, object, "JNI_CreateJavaVM");
}
