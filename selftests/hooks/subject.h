/* SPDX-License-Identifier: MIT */
/* libsubject: functions of every shape, for the tests to hook. */
#ifndef SUBJECT_H
#define SUBJECT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct large {
	long values[9];
};

long subject_add(long a, long b);
double subject_many(long a, long b, long c, long d, long e, long f, long g, struct large h,
		    double i);
struct large subject_large(long seed);
double subject_variadic(int count, ...);
_Complex long double subject_x87(long double real, long double imaginary);
int subject_swap_errno(int value);
long subject_recurse(long depth);
long subject_is_even(long n);
long subject_calls_inner(long n);
long subject_calls_clone(long n);
long subject_indirect(long n);
long subject_version_1(void);
long subject_version_2(void);
long subject_sized(char *out, long b, long c, long d, long e, long f, int length);

/* Calls back, so that the test decides how the call ends. */
void subject_run(void (*body)(void));

/* shapes.S */
long subject_tiny(void);
void subject_calls_first(void (*body)(void));
long subject_branches_first(long n);
long subject_loads_first(void);
void subject_touches_nothing(void);

#ifdef __cplusplus
}
#endif

#endif
