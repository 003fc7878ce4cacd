/* SPDX-License-Identifier: MIT */
/*
 * The table that "fixedtime find" shares with the processes it traces.
 * scripts/fixedtime/find/trace.py creates it and mirrors this layout.
 */
#ifndef FIXEDTIME_TRACE_H
#define FIXEDTIME_TRACE_H

#include <patch/object.h>
#include <stdatomic.h>

#define TRACE_MAX_OBJECTS 1024
#define TRACE_MAX_FUNCTIONS (1 << 20)
#define TRACE_TEXT_SIZE (64 << 20)
#define TRACE_LIST_SIZE 1024

/* Text is an offset into trace.text, where zero is the empty string. */
struct trace_function {
	/* The command reads and clears these between samples. */
	_Atomic uint64_t calls;
	_Atomic uint64_t ns; /* callees included */

	/* Written once, before the object is published. */
	uint64_t offset;
	uint32_t name;
	uint32_t object;

	/* As of the latest call. */
	uint32_t caller; /* index plus one; zero without a traced caller */
	uint32_t depth;

	uint32_t wanted; /* the tracer sets it if patching is safe; the command may clear it */
	uint32_t replies; /* whether a call was ever open while the reply was written */
};

struct trace_object {
	uint32_t path, build_id;
	uint32_t first, count; /* its functions, in the order of its unwind table */
	uint32_t is_program;
	_Atomic uint32_t published;
};

struct trace {
	/* Written by the command before any process starts. Lists are ":name:name:". */
	char inside[TRACE_LIST_SIZE]; /* libraries whose unexported functions are traced too */
	char skip[TRACE_LIST_SIZE]; /* objects that are left alone */
	uint32_t port; /* replies leave from this port; zero for standard output and error */

	/* How much of each array has been claimed; may run past its end. */
	_Atomic uint32_t object_count, function_count, text_size;

	_Atomic uint64_t replier; /* the thread that wrote the latest reply */

	struct trace_object objects[TRACE_MAX_OBJECTS];
	struct trace_function functions[TRACE_MAX_FUNCTIONS];
	char text[TRACE_TEXT_SIZE];
};

/* Finds the entry of @object in the table, or lists its functions there first. */
const struct trace_object *ft_trace_catalogue(struct trace *trace, const struct ft_object *object);

bool ft_trace_is_listed(const char *list, const struct ft_object *object);

#endif
