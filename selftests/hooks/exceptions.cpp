// SPDX-License-Identifier: MIT
/* Scenarios that throw through a hooked function. */
#include "scenario.h"

#include <pthread.h>

namespace
{
struct Observer {
	~Observer()
	{
		observe();
	}
};

void throw_seven()
{
	throw 7;
}

/* The arguments are live across the call, so they sit in registers that unwinding restores. */
__attribute__((noinline)) long catch_from(void (*hooked)(void (*)()), void (*body)(), long kept)
{
	try {
		Observer observer;

		hooked(body);
	} catch (int thrown) {
		return kept + thrown;
	}
	return 0;
}

void throw_through_another()
{
	subject_calls_first(throw_seven);
}

void *exit_past_destructor(void *)
{
	Observer observer;

	subject_run([] { pthread_exit(nullptr); });
	return nullptr;
}
} // namespace

SCENARIO(by_exception)
{
	volatile long kept = 35;

	assert(catch_from(subject_run, throw_seven, kept) == 42);
}

SCENARIO(exception_through_moved_call)
{
	assert(catch_from(subject_calls_first, throw_seven, 1) == 8);
}

SCENARIO(exception_through_two_hooks)
{
	assert(catch_from(subject_run, throw_through_another, 2) == 9);
}

SCENARIO(by_pthread_exit_in_cxx)
{
	pthread_t thread;

	assert(!pthread_create(&thread, nullptr, exit_past_destructor, nullptr));
	pthread_join(thread, nullptr);
}
