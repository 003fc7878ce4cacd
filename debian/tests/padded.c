// SPDX-License-Identifier: MIT
/* Succeeds if an empty function takes its budget, through the library or the plugin. */
#include <fixedtime.h>
#include <time.h>

#ifdef FIXEDTIME_PLUGIN
FIXED_TIME static int work(void)
{
	return 0;
}
#else
static int work(void)
{
	struct fixed_time_interval *interval;

	return fixed_time_lookup("work", &interval) || fixed_time_begin(interval) ||
	       fixed_time_end(interval);
}
#endif

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
	double start = seconds();

	return work() || seconds() - start < 0.019;
}
