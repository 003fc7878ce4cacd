/* SPDX-License-Identifier: MIT */
/*
 * The marks that the Clang plugin acts on. <fixedtime.h> includes this file.
 *
 * FIXED_TIME			runs a function in the interval of its name
 * FIXED_TIME_CONSTANT_TRACE	removes a function's secret branches and addresses
 * FIXED_TIME_SECRET		says which of that function's parameters are secret
 */
#ifndef FIXEDTIME_ATTRIBUTE_H
#define FIXEDTIME_ATTRIBUTE_H

#ifndef FIXEDTIME_H
#error "include <fixedtime.h>, not <fixedtime_attribute.h>"
#endif

/* fixedtime-clang.pc defines this as the version of LLVM that the plugin was built for. */
#ifndef FIXEDTIME_PLUGIN

#define FIXED_TIME \
	_Pragma("GCC error \"this mark needs the fixedtime plugin; build with clang $(pkg-config --cflags --libs fixedtime-clang)\"")
#define FIXED_TIME_CONSTANT_TRACE FIXED_TIME
#define FIXED_TIME_SECRET

#elif !defined(__clang__) || __clang_major__ != FIXEDTIME_PLUGIN

#error "the fixedtime plugin was built for another compiler; use clang-N, where the flags say -DFIXEDTIME_PLUGIN=N"

#else

#include <stdio.h>

/*
 * Clang 14 drops annotations from constructors and destructors, and a section
 * can lose to the user's own. The plugin accepts either mark and removes both.
 */
#define FIXED_TIME __attribute__((annotate("fixedtime.interval"), section("fixedtime.interval")))
#define FIXED_TIME_CONSTANT_TRACE __attribute__((annotate("fixedtime.trace")))
#define FIXED_TIME_SECRET __attribute__((annotate("fixedtime.secret")))

/* The plugin removes this line, so a build in which it did not run fails. */
__asm__(".error \"the fixedtime plugin did not run; build with clang $(pkg-config --cflags --libs fixedtime-clang)\"");

/* What the plugin keeps on the stack of a FIXED_TIME function. Programs use none of the rest. */
struct fixed_time_plugin_call {
	struct fixed_time_interval *interval;
	struct fixed_time_plugin_call *outer;
};

static void
fixed_time_plugin_enter(struct fixed_time_plugin_call *call, const char *name,
			struct fixed_time_interval **cached) __asm__("fixed_time_plugin_enter");
static void fixed_time_plugin_leave(struct fixed_time_plugin_call *call,
				    const char *name) __asm__("fixed_time_plugin_leave");

static __thread struct fixed_time_plugin_call *fixed_time_plugin_innermost;

static void fixed_time_plugin_die(const char *name, const char *cause)
{
	fprintf(stderr, "fixedtime: FIXED_TIME function %s: %s\n", name, cause);
	__builtin_abort();
}

__attribute__((used)) static void fixed_time_plugin_enter(struct fixed_time_plugin_call *call,
							  const char *name,
							  struct fixed_time_interval **cached)
{
	/* Else this call would only nest in the abandoned interval, and never be padded. */
	if (fixed_time_plugin_innermost == call)
		fixed_time_plugin_die(
			name, "longjmp left an earlier call unpadded; return an error value");

	call->interval = __atomic_load_n(cached, __ATOMIC_ACQUIRE);
	if (!call->interval) {
		if (fixed_time_lookup(name, &call->interval))
			fixed_time_plugin_die(name, fixed_time_error());
		__atomic_store_n(cached, call->interval, __ATOMIC_RELEASE);
	}
	call->outer = fixed_time_plugin_innermost;
	fixed_time_plugin_innermost = call;
	if (fixed_time_begin(call->interval))
		fixed_time_plugin_die(name, fixed_time_error());
}

__attribute__((used)) static void fixed_time_plugin_leave(struct fixed_time_plugin_call *call,
							  const char *name)
{
	fixed_time_plugin_innermost = call->outer;
	if (fixed_time_end(call->interval))
		fixed_time_plugin_die(name, fixed_time_error());
}

#endif
#endif
