/* SPDX-License-Identifier: MIT */
/*
 * The table that "fixedtime find" shares with the processes it traces.
 * scripts/fixedtime/find/trace.py creates it, with the layout from scripts/layouts.py.
 */
#ifndef FIXEDTIME_TRACE_H
#define FIXEDTIME_TRACE_H

#include <patch/object.h>
#include <stdatomic.h>
#include <time.h>

#define TRACE_MAX_OBJECTS 1024
#define TRACE_MAX_FUNCTIONS (1 << 20)
#define TRACE_TEXT_SIZE (64 << 20)
#define TRACE_LIST_SIZE 1024
#define TRACE_MAX_PROGRAMS 256
#define TRACE_PYTHON_SLOTS (1 << 17)
#define TRACE_PYTHON_OBJECT UINT32_MAX /* stands for the object of a Python or Java function */

/* Text is an offset into trace.text, where zero is the empty string. */
struct trace_function {
	/* The command reads and clears these between samples. */
	_Atomic uint64_t calls;
	_Atomic uint64_t ns; /* callees included */
	_Atomic uint64_t raises; /* calls that a Python or Java exception ended */
	_Atomic uint64_t waits; /* calls that began before the sample did */
	uint64_t longest_ns;

	/* Written once, before the object is published. */
	uint64_t offset;
	uint32_t name;
	uint32_t object;

	/* As of the longest call in the sample, since a helper's brief calls may come from anywhere. */
	uint32_t caller; /* index plus one; zero without a traced caller */
	uint32_t depth;

	uint32_t wanted; /* the tracer sets it if patching is safe; the command may clear it */
	uint32_t replies; /* whether a call was ever open while the reply was written */
	uint32_t reads; /* or while a server read from its client */
};

struct trace_object {
	uint32_t path, build_id;
	uint32_t first, count; /* its functions, in the order of its unwind table */
	uint32_t is_program;
	uint32_t with_command; /* whether the command itself starts with it loaded */
	_Atomic uint32_t published;
};

struct trace {
	/* Written by the command before any process starts. Lists are ":name:name:". */
	char inside[TRACE_LIST_SIZE]; /* libraries whose unexported functions are traced too */
	char skip[TRACE_LIST_SIZE]; /* objects that are left alone */
	uint32_t is_server; /* replies go to its clients, and not to standard output and error */
	uint32_t python_source; /* the text of find/naming.py */

	/* Written by the command as it goes. */
	_Atomic uint64_t sample_start_ns;
	_Atomic uint32_t surveyed; /* functions that appear from now on are not wanted */

	/* How much of each array has been claimed; may run past its end. */
	_Atomic uint32_t object_count, function_count, text_size, program_count;

	_Atomic uint32_t node; /* the path of a program that was left alone as being Node.js */

	_Atomic uint64_t replier; /* the thread that wrote the latest reply */

	uint32_t programs
		[TRACE_MAX_PROGRAMS]; /* the paths given to execve(), until the survey ends */
	_Atomic uint8_t listening[(UINT16_MAX + 1) / 8]; /* a bit for each TCP port */
	_Atomic uint32_t python[TRACE_PYTHON_SLOTS]; /* by hash of the name: index plus one */

	struct trace_object objects[TRACE_MAX_OBJECTS];
	struct trace_function functions[TRACE_MAX_FUNCTIONS];
	char text[TRACE_TEXT_SIZE];
};

static inline uint64_t ft_trace_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* A worker that waited for this request spent that time in other samples, which do not count. */
static inline void ft_trace_count(const struct trace *trace, struct trace_function *function,
				  uint64_t start_ns, const struct trace_function *caller,
				  uint32_t depth)
{
	uint64_t sample_start_ns = trace->sample_start_ns, ns;

	if (start_ns < sample_start_ns) {
		start_ns = sample_start_ns;
		function->waits++;
	}
	ns = ft_trace_now_ns() - start_ns;
	function->ns += ns;
	function->calls++;
	if (ns >= function->longest_ns) {
		function->longest_ns = ns;
		function->caller = caller ? (uint32_t)(caller - trace->functions) + 1 : 0;
		function->depth = depth;
	}
}

/* catalogue.c */

/* Finds the entry of @object in the table, or lists its functions there first. */
struct trace_object *ft_trace_catalogue(struct trace *trace, const struct ft_object *object);

/* Finds or adds a Python or Java function, which all processes share. NULL if there is no room. */
struct trace_function *ft_trace_named_function(struct trace *trace, const char *name);

uint32_t ft_trace_store(struct trace *trace, const char *text);

bool ft_trace_is_listed(const char *list, const struct ft_object *object);

/* environment.c */

void ft_environment_keep(struct trace *trace);

/* @given, or a copy that has the tracer's variables again. */
char **ft_environment_restore(char **given);

/* python.c */

/* Has the interpreter in this object report its functions, once it starts. */
void ft_python_follow(struct trace *trace, const struct ft_object *interpreter);

/* java.c */

/* Has the JVM in this object report the program's methods, once it starts. */
void ft_java_follow(struct trace *trace, const struct ft_object *jvm);

/* calls.c */

/* A call inside another of the same function counts towards that. @key pairs the two reports. */
void ft_calls_enter(struct trace_function *function, const void *key);
void ft_calls_leave(const struct trace *trace, const void *key, bool raised);

/* Applies @mark to the functions that are open on this thread. */
void ft_calls_mark(void (*mark)(struct trace_function *));

#endif
