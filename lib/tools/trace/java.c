// SPDX-License-Identifier: MIT
/* Adds the tracing agent to each JVM, and takes its reports of calls. It builds without a JDK. */
#include "trace.h"

#include <patch/probe.h>
#include <stdlib.h>
#include <string.h>

#define NATIVE(result, name, ...)                             \
	result Java_fixedtime_trace_Calls_##name(__VA_ARGS__) \
		__attribute__((visibility("default")));       \
	result Java_fixedtime_trace_Calls_##name(__VA_ARGS__)

/* From the JNI specification: JavaVMInitArgs, and two entries of the function table. */
struct arguments {
	int32_t version, count;
	struct option {
		const char *text;
		void *extra;
	} * options;
	uint8_t ignores_unknown;
};

struct jni {
	void *before[169];
	const char *(*get_string_utf_chars)(struct jni **env, void *string, uint8_t *is_copy);
	void (*release_string_utf_chars)(struct jni **env, void *string, const char *text);
};

static struct trace *trace;

/* The method's index plus one, or -1 if the table is full. */
NATIVE(int32_t, row, struct jni **env, void *class, void *name)
{
	const char *text = (*env)->get_string_utf_chars(env, name, NULL);
	struct trace_function *function = text ? ft_trace_named_function(trace, text) : NULL;

	(void)class;
	if (text)
		(*env)->release_string_utf_chars(env, name, text);
	return function ? (int32_t)(function - trace->functions + 1) : -1;
}

/* Returns false once the method is no longer wanted. */
NATIVE(uint8_t, open, struct jni **env, void *class, int32_t row)
{
	struct trace_function *function = &trace->functions[row - 1];

	(void)env;
	(void)class;
	if (!function->wanted)
		return false;
	ft_calls_enter(function, function);
	return true;
}

NATIVE(void, close, struct jni **env, void *class, int32_t row, uint8_t raised)
{
	(void)env;
	(void)class;
	ft_calls_leave(trace, &trace->functions[row - 1], raised);
}

static bool add_agent(struct ft_frame *frame, struct ft_call *call)
{
	static struct arguments whole;
	const struct arguments *given = (const void *)call->arguments[2];

	(void)frame;
	whole = *given;
	whole.options = calloc((size_t)given->count + 1, sizeof(*whole.options));
	if (!whole.options)
		ft_refuse("out of memory");
	memcpy(whole.options, given->options, (size_t)given->count * sizeof(*whole.options));
	whole.options[whole.count++].text = getenv("FIXEDTIME_TRACE_JAVA");
	call->arguments[2] = (uintptr_t)&whole;
	return false;
}

void ft_java_follow(struct trace *shared, const struct ft_object *jvm)
{
	static struct ft_probe create = { .enter = add_agent };

	/* The agent needs Java 11, which added this function. */
	if (trace || !getenv("FIXEDTIME_TRACE_JAVA") || !ft_symbol_address(jvm, "JVM_GetNestHost"))
		return;
	trace = shared;
	ft_watch_place(&create, jvm, "JNI_CreateJavaVM");
}
