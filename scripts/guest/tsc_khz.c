// SPDX-License-Identifier: MIT
/* Prints the rate of the host's TSC, which an emulated guest reads as its own. */
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

struct instant {
	double ns, ticks;
};

/* Of many tries, the one that nothing interrupted. */
static struct instant instant(void)
{
	unsigned long long narrowest = ~0ULL;
	struct instant best = { 0 };

	for (int i = 0; i < 100; i++) {
		unsigned long long before = __rdtsc(), width;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		width = __rdtsc() - before;
		if (width < narrowest) {
			narrowest = width;
			best.ns = (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
			best.ticks = (double)before;
		}
	}
	return best;
}

int main(void)
{
	struct instant first = instant(), second;

	nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
	second = instant();
	printf("%.0f\n", (second.ticks - first.ticks) / (second.ns - first.ns) * 1e6);
	return 0;
}
