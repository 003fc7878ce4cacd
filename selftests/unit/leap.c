// SPDX-License-Identifier: MIT
/* A TSC that leaps ahead, which to the library looks like the kernel's clock stepping back. */
#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "calls.h"

static long behind_ns;
static uint64_t set_up_until_ns;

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
