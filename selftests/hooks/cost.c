// SPDX-License-Identifier: MIT
/*
 * Prints the median nanoseconds of a hooked call, then of the same work between
 * begin and end. With --own-core it counts only batches during which the SMT
 * sibling was idle, and prints nothing if too few were.
 */
#include "subject.h"

#include <fixedtime.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BATCHES 2001
#define CALLS 20
#define MOST_TRIES 60000

/* A chain of multiplications, which take three cycles each, with @fillers no-ops beside each. */
#define CHAIN(fillers)                                                                \
	__asm__ volatile("mov $50, %%ecx\n.p2align 6\n1: imul %%eax, %%eax\n"         \
			 ".rept " #fillers "\nnopl (%%rax)\n.endr\ndec %%ecx\njnz 1b" \
			 :                                                            \
			 :                                                            \
			 : "eax", "ecx", "cc")

static struct fixed_time_interval *interval;

static void through_hook(void)
{
	subject_add(1, 2);
}

static void through_api(void)
{
	fixed_time_begin(interval);
	subject_tiny();
	fixed_time_end(interval);
}

static double time_of(void (*call)(void))
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < CALLS; i++)
		call();
	clock_gettime(CLOCK_MONOTONIC, &end);
	return (double)((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) /
	       CALLS;
}

static void narrow_chain(void)
{
	CHAIN(0);
}

static void wide_chain(void)
{
	CHAIN(8);
}

/* The no-ops are free on a whole core, and not on the half that a busy sibling leaves. */
static bool has_own_core(void)
{
	double narrow = time_of(narrow_chain), ratio = time_of(wide_chain) / narrow;

	/* Close on both sides, since a sibling can slow either chain. */
	return ratio > 0.95 && ratio < 1.05;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	static double hooked[BATCHES], direct[BATCHES];
	bool any_core = argc < 2 || strcmp(argv[1], "--own-core") != 0;

	if (fixed_time_lookup("test", &interval)) {
		fprintf(stderr, "cost: %s\n", fixed_time_error());
		return 2;
	}
	for (int i = 0, tries = 0; i < BATCHES; tries++) {
		bool counts = any_core || has_own_core();

		if (tries == MOST_TRIES)
			return 0;
		hooked[i] = time_of(through_hook);
		direct[i] = time_of(through_api);
		i += counts && (any_core || has_own_core());
	}
	qsort(hooked, BATCHES, sizeof(double), compare);
	qsort(direct, BATCHES, sizeof(double), compare);
	printf("%.1f %.1f\n", hooked[BATCHES / 2], direct[BATCHES / 2]);
	return 0;
}
