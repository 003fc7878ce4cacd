// SPDX-License-Identifier: MIT
/* Prints the median nanoseconds of a hooked call, then of the same work between begin and end. */
#include "subject.h"

#include <fixedtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BATCHES 2001
#define CALLS 20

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

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

int main(void)
{
	static double hooked[BATCHES], direct[BATCHES];

	if (fixed_time_lookup("test", &interval)) {
		fprintf(stderr, "cost: %s\n", fixed_time_error());
		return 2;
	}
	for (int i = 0; i < BATCHES; i++) {
		hooked[i] = time_of(through_hook);
		direct[i] = time_of(through_api);
	}
	qsort(hooked, BATCHES, sizeof(double), compare);
	qsort(direct, BATCHES, sizeof(double), compare);
	printf("%.1f %.1f\n", hooked[BATCHES / 2], direct[BATCHES / 2]);
	return 0;
}
