// SPDX-License-Identifier: MIT
/* FIXED_TIME on C functions of every shape. */
#include <pthread.h>
#include <stdarg.h>

#include "padded.h"

struct wide {
	long words[5];
};

FIXED_TIME int declared(int x);

int declared(int x)
{
	if (x < 0)
		return -1;
	return x ? 2 * x : 7;
}

int defined(int x);

FIXED_TIME int defined(int x)
{
	return x + 1;
}

FIXED_TIME __attribute__((const, always_inline)) static inline int pure(int x)
{
	return x * x;
}

FIXED_TIME static struct wide by_value(struct wide value, long double extra)
{
	value.words[4] += (long)extra;
	return value;
}

FIXED_TIME static int variadic(int count, ...)
{
	va_list arguments;
	double sum = 0;

	va_start(arguments, count);
	while (count--) {
		int factor = va_arg(arguments, int);

		sum += factor * va_arg(arguments, double);
	}
	va_end(arguments);
	return (int)sum;
}

FIXED_TIME static int recursive(int n)
{
	return n ? n + recursive(n - 1) : 0;
}

FIXED_TIME static int computed_goto(int which)
{
	static void *const labels[] = { &&first, &&second };

	goto *labels[which];
first:
	return 10;
second:
	return 20;
}

FIXED_TIME static void *exits_thread(void *result)
{
	pthread_exit(result);
}

static long in_thread(void)
{
	pthread_t thread;
	void *result;

	pthread_create(&thread, NULL, exits_thread, (void *)5);
	pthread_join(thread, &result);
	return (long)result;
}

int main(int argc, char **argv)
{
	struct wide value = { { 1, 2, 3, 4, 5 } };
	int (*volatile pointer)(int) = declared;

	(void)argv;
	EXPECT("declared", declared(-argc) == -1);
	EXPECT("declared", declared(argc - 1) == 7);
	EXPECT("declared", pointer(4) == 8);
	EXPECT("defined", defined(argc) == 2);
	EXPECT("pure", pure(argc + 2) == 9);
	EXPECT("by_value", by_value(value, 3).words[4] == 8 && value.words[4] == 5);
	EXPECT("variadic", variadic(7, 1, 1., 2, 2., 3, 3., 4, 4., 5, 5., 6, 6., 7, 7.) == 140);
	EXPECT("recursive", recursive(20) == 210);
	EXPECT("computed_goto", computed_goto(argc) == 20);
	EXPECT("exits_thread", in_thread() == 5);
	return 0;
}
