// SPDX-License-Identifier: MIT
/* Scenarios that call a hooked function, in every way, and check what it returns. */
#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 4

SCENARIO(nothing)
{
}

SCENARIO(add)
{
	assert(subject_add(40, 2) == 42);
}

SCENARIO(stack_arguments)
{
	assert(subject_many(1, 2, 3, 4, 5, 6, 7, (struct large){ { [8] = 8 } }, 0.5) == 204.5);
}

SCENARIO(struct_return)
{
	struct large result = subject_large(5);

	assert(result.values[0] == 5 && result.values[8] == -5);
}

SCENARIO(varargs)
{
	assert(subject_variadic(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.) == 55);
}

SCENARIO(x87)
{
	_Complex long double result = subject_x87(1.5L, -2.5L);

	assert(__real__ result == 1.5L && __imag__ result == -2.5L);
}

SCENARIO(keeps_errno)
{
	errno = EDOM;
	assert(subject_swap_errno(ERANGE) == EDOM && errno == ERANGE);
}

SCENARIO(recursion)
{
	assert(subject_recurse(5000) == 5000);
}

SCENARIO(tail_calls)
{
	assert(subject_is_even(1000));
}

SCENARIO(inner)
{
	assert(subject_calls_inner(3) == 17);
}

SCENARIO(clone)
{
	assert(subject_calls_clone(3) == 11);
}

static __attribute__((noinline)) long own_function(long n)
{
	return n * n - 1;
}

SCENARIO(own)
{
	volatile long n = 3;

	assert(own_function(n) == 8);
}

SCENARIO(ifunc)
{
	assert(subject_indirect(3) == -3);
}

SCENARIO(version_1)
{
	assert(subject_version_1() == 1);
}

SCENARIO(version_2)
{
	assert(subject_version_2() == 2);
}

SCENARIO(tiny)
{
	assert(subject_tiny() == 0);
}

SCENARIO(branch_first)
{
	assert(subject_branches_first(0) + 10 * subject_branches_first(7) == 12);
}

SCENARIO(load_first)
{
	assert(subject_loads_first());
}

SCENARIO(size_query)
{
	assert(subject_sized(NULL, 0, 0, 0, 0, 0, 30) == 30);
}

SCENARIO(length_30)
{
	char out = 0;

	assert(subject_sized(&out, 0, 0, 0, 0, 0, 30) == 30 && out);
}

/* The pad draws its own randomness through this function. */
SCENARIO(libc)
{
	char byte;

	assert(getrandom(&byte, 1, 0) == 1);
}

static void *outermost_caller(void)
{
	void *frames[32];

	return frames[backtrace(frames, 32) - 1];
}

static void *seen_from_inside;

static void look_up_the_stack(void)
{
	seen_from_inside = outermost_caller();
}

SCENARIO(backtrace)
{
	subject_run(look_up_the_stack);
	assert(seen_from_inside == outermost_caller());
}

static void *add_and_observe(void *unused)
{
	scenario_add();
	observe();
	return unused;
}

SCENARIO(threads)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		assert(!pthread_create(&threads[i], NULL, add_and_observe, NULL));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

SCENARIO(forked_worker)
{
	int status;

	if (!fork())
		_exit((int)subject_add(40, 2));
	assert(wait(&status) > 0 && WEXITSTATUS(status) == 42);
}

/* libplugin.so is a second build of libsubject. Unloading it makes each round hook it anew. */
static void add_in(void *plugin)
{
	assert(plugin);

	long (*add)(long a, long b) = dlsym(plugin, "subject_add");

	assert(add(40, 2) == 42);
	dlclose(plugin);
	assert(!dlopen("libplugin.so", RTLD_NOW | RTLD_NOLOAD));
}

SCENARIO(dlopen)
{
	add_in(dlopen("libplugin.so", RTLD_NOW | RTLD_DEEPBIND));
}

SCENARIO(dlmopen)
{
	add_in(dlmopen(LM_ID_NEWLM, "libplugin.so", RTLD_NOW));
}
