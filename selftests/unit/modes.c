// SPDX-License-Identifier: MIT
/* Warm and constant-trace mode, and transactions on real hardware. */
#include <alloca.h>
#include <signal.h>
#include <sys/resource.h>

#include "calls.h"
#include "filter.h"

#define WARM(...) CREATE("warm", .mode = FIXED_TIME_MODE_WARM, __VA_ARGS__)

static _Alignas(4096) char table[4096];

TEST(a_warm_call_ends_at_one_of_two_times)
{
	struct fixed_time_interval *interval = WARM(.warm_budget_ns = 20000, .budget_ns = 20 * MS);
	uint64_t quick = 0;

	EXPECT(fixed_time_begin(interval) == -EINVAL);
	EXPECT(strstr(fixed_time_error(), "fixed_time_declare") != NULL);
	EXPECT(!fixed_time_declare(interval, table, sizeof(table)));
	EXPECT(timed_call(interval, 40000) >= 20 * MS && stats(interval).slow_exits == 1);
	for (int i = 0; i < 100; i++) {
		uint64_t slow = stats(interval).slow_exits, ns = timed_call(interval, 0);

		EXPECT(ns >= (stats(interval).slow_exits > slow ? 20 * MS : 20000));
		quick += ns < 20 * MS;
	}
	EXPECT(quick > 50);
}

/* Six misses would raise the budget, if the early exits between them paid for none. */
TEST(rare_misses_among_early_exits_do_not_raise_the_budget)
{
	struct fixed_time_interval *interval = WARM(.warm_budget_ns = 20000, .budget_ns = 40000);
	uint64_t shortest = UINT64_MAX;

	EXPECT(!fixed_time_declare(interval, table, sizeof(table)));
	for (int miss = 0; miss < 12; miss++) {
		for (int i = 0; i < 200; i++)
			EXPECT(!fixed_time_begin(interval) && !fixed_time_end(interval));
		timed_call(interval, 100000);
	}
	for (int i = 0; i < 3; i++) {
		uint64_t start = ft_clock_monotonic(), ns;

		EXPECT(!fixed_time_begin(interval));
		spin(21000);
		EXPECT(!fixed_time_end(interval));
		ns = ft_clock_monotonic() - start;
		shortest = ns < shortest ? ns : shortest;
	}
	EXPECT(shortest < 160000);
}

/* So brief a wait is not checked against the kernel's clock. */
TEST(a_brief_warm_budget_is_waited_for)
{
	struct fixed_time_interval *interval = WARM(.warm_budget_ns = 500, .budget_ns = 20000);

	EXPECT(!fixed_time_declare(interval, table, sizeof(table)));
	for (int i = 0; i < 1000; i++) {
		uint64_t slow = stats(interval).slow_exits, ns = timed_call(interval, 0);

		EXPECT(ns >= (stats(interval).slow_exits > slow ? 20000 : 500));
	}
}

/* The thread's pool of random bytes serves under 500 calls. */
TEST(only_a_slow_exit_spends_randomness)
{
	static const int denied[] = { SYS_getrandom, SYS_ioctl };
	struct fixed_time_interval *interval = WARM(.warm_budget_ns = 50000, .budget_ns = 99000);
	int error = 0;

	EXPECT(!fixed_time_declare(interval, table, sizeof(table)));
	timed_call(interval, 0);
	filter(denied, 2, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	for (int i = 0; i < 1000; i++)
		timed_call(interval, 0);
	for (int i = 0; i < 500 && !(error = fixed_time_begin(interval)); i++) {
		spin(60000);
		EXPECT(!fixed_time_end(interval));
	}
	EXPECT(error == -EIO);
}

static void note_frame(void *frame)
{
	*(uintptr_t *)frame = (uintptr_t)__builtin_frame_address(0);
}

static uintptr_t __attribute__((noinline))
frame_from_depth(struct fixed_time_interval *interval, size_t depth)
{
	uintptr_t *frame = alloca(depth + sizeof(*frame));

	EXPECT(!fixed_time_call(interval, note_frame, frame));
	return *frame;
}

TEST(the_stack_of_warm_work_avoids_the_sets_of_its_tables)
{
	struct fixed_time_interval *interval = WARM(.warm_budget_ns = 1000, .budget_ns = 2000);

	EXPECT(!fixed_time_declare(interval, table + 512, 3072));
	for (size_t depth = 0; depth < 4096; depth += 48) {
		uintptr_t frame = frame_from_depth(interval, depth);

		/* The free sets are the last and the first 512 bytes of a page. */
		EXPECT((frame + 512) % 4096 < 1024 && (frame - 384 + 512) % 4096 < 1024);
	}
}

TEST(the_watchdog_ends_work_that_overruns_and_spares_a_wait)
{
	struct fixed_time_interval *interval =
		CREATE("trace", .budget_ns = MS, .mode = FIXED_TIME_MODE_CONSTANT_TRACE,
		       .watchdog_ns = 50 * MS);
	int status = 0;
	pid_t child;

	EXPECT(!fixed_time_begin(interval) && !usleep(300000) && !fixed_time_end(interval));
	spin(300 * MS);
	child = fork();
	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		timed_call(interval, 20000 * MS);
		_exit(0);
	}
	EXPECT(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
	       WTERMSIG(status) == SIGABRT);
}

static void fill(void *memory)
{
	memset(memory, 7, 64);
}

static void call_the_kernel(void *flag)
{
	*(int *)flag = getppid();
}

TEST(rtm_commits_work_and_aborts_a_system_call)
{
	struct fixed_time_interval *interval =
		CREATE("rtm", .budget_ns = MS, .mode = FIXED_TIME_MODE_TRANSACTIONAL);
	int flag = 0;

	fill(table + 64);
	EXPECT(!fixed_time_declare_writable(interval, table, 64));
	EXPECT(!fixed_time_call(interval, fill, table) && table[63] == 7);
	EXPECT(fixed_time_call(interval, call_the_kernel, &flag) == -EAGAIN && !flag);
}
