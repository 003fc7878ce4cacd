// SPDX-License-Identifier: MIT
/* The functions of libsubject that a compiler can make. */
#include "subject.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

/* Keeps a call from being inlined, or turned into a jump or a loop. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))

const long subject_data = 1;

long subject_add(long a, long b)
{
	return a + b;
}

double subject_many(long a, long b, long c, long d, long e, long f, long g, struct large h,
		    double i)
{
	return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h.values[8]) + i;
}

struct large subject_large(long seed)
{
	return (struct large){ { seed, [8] = -seed } };
}

double subject_variadic(int count, ...)
{
	double sum = 0;
	va_list values;

	va_start(values, count);
	while (count--)
		sum += va_arg(values, double);
	va_end(values);
	return sum;
}

_Complex long double subject_x87(long double real, long double imaginary)
{
	return __builtin_complex(real, imaginary);
}

int subject_swap_errno(int value)
{
	int old = errno;

	errno = value;
	return old;
}

long subject_recurse(long depth)
{
	long below = depth ? subject_recurse(depth - 1) + 1 : 0;

	KEEP(below);
	return below;
}

long subject_is_odd(long n)
{
	return n ? subject_is_even(n - 1) : 0;
}

long subject_is_even(long n)
{
	return n ? subject_is_odd(n - 1) : 1;
}

static __attribute__((noinline)) long subject_inner(long n)
{
	return n * n + 7;
}

long subject_calls_inner(long n)
{
	return subject_inner(n) + 1;
}

/* Under the name that GCC would give to a copy of subject_add() for one constant. */
static __attribute__((noinline, used)) long add_seven(long a) __asm__("subject_add.constprop.0");
static long add_seven(long a)
{
	return a + 7;
}

long subject_calls_clone(long n)
{
	return add_seven(n) + 1;
}

static long negate(long n)
{
	return -n;
}

static __attribute__((used)) long (*resolve_indirect(void))(long)
{
	return negate;
}

long subject_indirect(long n) __attribute__((ifunc("resolve_indirect")));

long subject_version_1(void)
{
	return 1;
}
__asm__(".symver subject_version_1, subject_versioned@SUBJECT_1");

long subject_version_2(void)
{
	return 2;
}
__asm__(".symver subject_version_2, subject_versioned@@SUBJECT_2");

long subject_sized(char *out, long b, long c, long d, long e, long f, int length)
{
	if (out)
		*out = 1;
	return b + c + d + e + f + length;
}

void subject_run(void (*body)(void))
{
	body();
	KEEP(body);
}

static void __attribute__((constructor)) call_early(void)
{
	if (getenv("SUBJECT_CALL_EARLY"))
		subject_add(1, 2);
}
