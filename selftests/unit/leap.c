// SPDX-License-Identifier: MIT
/* Clocks that mislead: a TSC that leaps ahead, and a CPU clock that leaves some of the work out. */
#include <pthread.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "calls.h"

static long behind_ns;
static uint64_t set_up_until_ns;

/* To the library, a leap looks like the kernel's clock stepping back. */
static int stepped_clock(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);

	time->tv_nsec -= behind_ns;
	if (time->tv_nsec < 0) {
		time->tv_nsec += FT_NS_PER_S;
		time->tv_sec--;
	}
	return result;
}

/* Makes the set-up of the first call slow, as colouring or a reload of the policy can be. */
ssize_t getrandom(void *buffer, size_t size, unsigned int flags)
{
	usleep(40000);
	set_up_until_ns = ft_clock_monotonic();
	return syscall(SYS_getrandom, buffer, size, flags);
}

static void *first_call(void *interval)
{
	behind_ns = 0;
	set_up_until_ns = ft_clock_monotonic();
	EXPECT(!fixed_time_begin(interval));
	spin(20 * MS);
	behind_ns = 20 * MS;
	EXPECT(!fixed_time_end(interval));
	EXPECT(ft_clock_monotonic() - set_up_until_ns >= 60 * MS);
	return NULL;
}

/* Several times, since an overtime would hide a short pad. */
TEST(a_slow_set_up_does_not_count_towards_the_pad_after_a_leap)
{
	struct fixed_time_interval *interval = CREATE("leap", .budget_ns = 60 * MS);
	pthread_t thread;

	ft_clock_gettime = stepped_clock;
	for (int i = 0; i < 6; i++)
		EXPECT(!pthread_create(&thread, NULL, first_call, interval) &&
		       !pthread_join(thread, NULL));
}

static int lagging_cpu_clock(clockid_t clock, struct timespec *time)
{
	return clock == CLOCK_THREAD_CPUTIME_ID ? stepped_clock(clock, time)
						: (int)syscall(SYS_clock_gettime, clock, time);
}

/* The time of a call in which the CPU clock loses 400 µs, and the thread keeps its CPU. */
static uint64_t time_with_softirqs(struct fixed_time_interval *interval)
{
	struct rusage before, after;
	uint64_t ns;

	do {
		behind_ns = 0;
		EXPECT(!getrusage(RUSAGE_THREAD, &before));
		ns = ft_clock_monotonic();
		EXPECT(!fixed_time_begin(interval));
		spin(400000);
		behind_ns = 400000;
		EXPECT(!fixed_time_end(interval));
		ns = ft_clock_monotonic() - ns;
		EXPECT(!getrusage(RUSAGE_THREAD, &after));
	} while (after.ru_nivcsw != before.ru_nivcsw);
	return ns;
}

TEST(softirqs_that_the_cpu_clock_omits_earn_no_credit)
{
	struct fixed_time_interval *interval =
		CREATE("sender", .flags = FIXED_TIME_KEEP_BUDGET, .budget_ns = 490000);
	uint64_t shortest[2] = { UINT64_MAX, UINT64_MAX };

	ft_clock_gettime = lagging_cpu_clock;
	for (int i = 0; i < 40; i++) {
		uint64_t ns;

		ft_clock.omits_softirqs = i % 2;
		ns = time_with_softirqs(interval);
		shortest[i % 2] = ns < shortest[i % 2] ? ns : shortest[i % 2];
	}
	EXPECT(shortest[false] > 800000 && shortest[true] < 800000);
}
