// SPDX-License-Identifier: MIT
/* Transactional mode's retries, with the whole library but a scripted stand-in for rtm.c. */
#include <sys/mman.h>

#include "calls.h"
#include "core/modes/rtm.h"

#define PAGE 4096

static bool offered = true;
static const unsigned int *script;
static size_t script_left, attempts;
static unsigned int afterwards = FT_RTM_COMMITTED;
static void (*before_attempt)(void);

bool ft_rtm_offered(void)
{
	return offered;
}

unsigned int ft_rtm_attempt(void (*body)(void *), void *arg)
{
	unsigned int status = script_left ? (script_left--, *script++) : afterwards;

	attempts++;
	if (before_attempt)
		before_attempt();
	if (status == FT_RTM_COMMITTED)
		body(arg);
	return status;
}

static void count(void *runs)
{
	++*(int *)runs;
}

#define TRANSACTIONAL(...) \
	CREATE("t", .budget_ns = 5 * MS, .mode = FIXED_TIME_MODE_TRANSACTIONAL, __VA_ARGS__)

TEST(aborts_are_retried_and_counted_by_reason)
{
	static const unsigned int aborts[] = { FT_RTM_CONFLICT | 2,	     FT_RTM_CAPACITY, 0, 0,
					       FT_RTM_EXPLICIT | 0xff000000, FT_RTM_CONFLICT };
	struct fixed_time_interval *interval = TRANSACTIONAL();
	int runs = 0;

	script = aborts;
	script_left = 6;
	EXPECT(!fixed_time_call(interval, count, &runs) && runs == 1);
	EXPECT(stats(interval).aborts[FIXED_TIME_ABORT_CONFLICT] == 2);
	EXPECT(stats(interval).aborts[FIXED_TIME_ABORT_CAPACITY] == 1);
	EXPECT(stats(interval).aborts[FIXED_TIME_ABORT_EXPLICIT] == 1);
	EXPECT(stats(interval).aborts[FIXED_TIME_ABORT_OTHER] == 2);
	EXPECT(stats(interval).calls == 1);
}

TEST(exhausted_attempts_are_padded_and_the_work_never_runs_outside_a_transaction)
{
	struct fixed_time_interval *interval = TRANSACTIONAL(.attempts = 7);
	uint64_t start = ft_clock_monotonic();
	int runs = 0;

	attempts = 0;
	afterwards = FT_RTM_CAPACITY;
	EXPECT(fixed_time_call(interval, count, &runs) == -EAGAIN && !runs && attempts == 7);
	EXPECT(ft_clock_monotonic() - start >= 5 * MS);
	EXPECT(strstr(fixed_time_error(), "aborted on every attempt") != NULL);
	EXPECT(fixed_time_begin(interval) == -EINVAL);
}

TEST(absent_or_always_aborting_rtm_is_refused)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .budget_ns = MS,
					      .mode = FIXED_TIME_MODE_TRANSACTIONAL };
	struct fixed_time_interval *interval;

	afterwards = 0;
	EXPECT(fixed_time_create("t", &options, &interval) == -ENOTSUP);
	EXPECT(strstr(fixed_time_error(), "aborts even an empty transaction") != NULL);
	offered = false;
	attempts = 0;
	EXPECT(fixed_time_create("t", &options, &interval) == -ENOTSUP && !attempts);
	EXPECT(strstr(fixed_time_error(), "has no RTM") != NULL);
}

static char *output;

static void expect_resident(void)
{
	unsigned char resident[3] = { 0 };

	EXPECT(!mincore(output, 3 * PAGE, resident) && resident[0] & resident[1] & resident[2] & 1);
}

TEST(declared_memory_is_touched_before_the_transaction)
{
	struct fixed_time_interval *interval = TRANSACTIONAL();
	int runs = 0;

	output = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	EXPECT(!fixed_time_declare_writable(interval, output, 3 * PAGE));
	before_attempt = expect_resident;
	EXPECT(!fixed_time_call(interval, count, &runs) && runs == 1);
}

static void allocate(void *unused)
{
	char *first = fixed_time_alloc(3), *second = fixed_time_alloc(1008);

	EXPECT(!unused && first && second == first + 16 && !first[0] && !second[1007]);
	EXPECT(!fixed_time_alloc(1) && !fixed_time_alloc(SIZE_MAX));
	first[0] = second[1007] = 1;
}

TEST(the_arena_is_bounded_and_wiped_for_each_call)
{
	struct fixed_time_interval *interval = TRANSACTIONAL(.arena = 1024);

	EXPECT(!fixed_time_call(interval, allocate, NULL) &&
	       !fixed_time_call(interval, allocate, NULL));
	EXPECT(!fixed_time_alloc(1));
}
