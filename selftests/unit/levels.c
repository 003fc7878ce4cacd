// SPDX-License-Identifier: MIT
/* The library above padding. These need the module and root, so they run in a guest. */
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "calls.h"

#define NOBODY 65534

static void expect_refusal(uint32_t require, const char *words)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .budget_ns = MS,
					      .require = require };
	struct fixed_time_interval *interval;

	EXPECT(fixed_time_create("refused", &options, &interval) == -ENOTSUP);
	expect(strstr(fixed_time_error(), words) != NULL, fixed_time_error(), __FILE__, __LINE__);
}

static int cpus_allowed(void)
{
	cpu_set_t set;

	EXPECT(!sched_getaffinity(0, sizeof(set), &set));
	return CPU_COUNT(&set);
}

static bool has_own_core(void)
{
	return cpus_allowed() == 1 && (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_FIFO;
}

static bool has_locked_memory(void)
{
	char text[4096] = "";
	const char *field;

	EXPECT(read(open("/proc/self/status", O_RDONLY), text, sizeof(text) - 1) > 0);
	field = strstr(text, "VmLck:");
	return field && strtol(field + strlen("VmLck:"), NULL, 10) > 0;
}

/* If the emulator stalls, a sleep can be over before the thread has blocked. */
static void nap(void *unused)
{
	struct rusage before, after;

	EXPECT(!unused && !getrusage(RUSAGE_THREAD, &before));
	do {
		EXPECT(!usleep(1000));
		EXPECT(!getrusage(RUSAGE_THREAD, &after));
	} while (after.ru_nvcsw == before.ru_nvcsw);
}

TEST(blocking_is_counted_and_a_strict_policy_refuses_it)
{
	struct fixed_time_interval *lenient =
		CREATE("lenient", .budget_ns = 20 * MS, .wait = FIXED_TIME_WAIT_SLEEP);
	struct fixed_time_interval *strict =
		CREATE("strict", .flags = FIXED_TIME_REFUSE_BLOCKING, .budget_ns = 20 * MS);
	uint64_t start;

	timed_call(lenient, 0);
	EXPECT(stats(lenient).violations == 0 &&
	       stats(lenient).level == FIXED_TIME_LEVEL_ISOLATION);
	EXPECT(!fixed_time_call(lenient, nap, NULL) && stats(lenient).violations == 1);
	start = ft_clock_monotonic();
	EXPECT(fixed_time_call(strict, nap, NULL) == -EDEADLK);
	EXPECT(ft_clock_monotonic() - start >= 20 * MS);
	timed_call(strict, 0);
	EXPECT(!fixed_time_begin(lenient) && fixed_time_begin(strict) == -ENOTSUP);
}

TEST(an_eager_cleanse_that_cannot_reach_the_module_is_not_passed_off_as_one)
{
	struct fixed_time_interval *lenient =
		CREATE("lenient", .flags = FIXED_TIME_CLEANSE_EAGERLY, .budget_ns = MS);
	struct fixed_time_interval *strict =
		CREATE("strict", .flags = FIXED_TIME_CLEANSE_EAGERLY, .budget_ns = MS,
		       .require = FIXED_TIME_LEVEL_ISOLATION);

	timed_call(strict, 0);
	closefrom(STDERR_FILENO + 1);
	timed_call(lenient, 0);
	EXPECT(stats(lenient).level == FIXED_TIME_LEVEL_PADDING);
	EXPECT(!fixed_time_begin(strict) && fixed_time_end(strict) == -EIO);
}

TEST(a_user_without_the_device_is_told_why)
{
	EXPECT(!setgid(NOBODY) && !setuid(NOBODY));
	expect_refusal(FIXED_TIME_LEVEL_ISOLATION, "join the group");
}

TEST(a_worker_that_drops_root_keeps_isolation)
{
	struct fixed_time_interval *interval =
		CREATE("worker", .budget_ns = MS, .require = FIXED_TIME_LEVEL_ISOLATION);
	pid_t child = fork();

	if (!child) {
		EXPECT(!setgid(NOBODY) && !setuid(NOBODY));
		timed_call(interval, 0);
		_exit(stats(interval).level != FIXED_TIME_LEVEL_ISOLATION);
	}
	expect_success_of(child);
}

TEST(exclusive_once_for_a_thread_stays_and_is_not_inherited)
{
	struct fixed_time_interval *interval =
		CREATE("thread", .budget_ns = MS, .require = FIXED_TIME_LEVEL_EXCLUSIVE);
	pid_t child;

	EXPECT(!has_own_core() && !has_locked_memory());
	timed_call(interval, 0);
	EXPECT(has_own_core() && has_locked_memory());
	EXPECT(stats(interval).level == FIXED_TIME_LEVEL_EXCLUSIVE);
	child = fork();
	if (!child) {
		EXPECT(sched_getscheduler(0) == SCHED_OTHER);
		timed_call(interval, 0);
		_exit(!has_own_core() || !has_locked_memory());
	}
	expect_success_of(child);
}

TEST(exclusive_for_each_call_is_given_back)
{
	struct fixed_time_interval *interval =
		CREATE("call", .flags = FIXED_TIME_PIN_CALL, .budget_ns = MS,
		       .require = FIXED_TIME_LEVEL_EXCLUSIVE);
	struct fixed_time_interval *plain = CREATE("plain", .budget_ns = MS);
	int cpus = cpus_allowed();

	for (int i = 0; i < 20; i++) {
		EXPECT(!fixed_time_begin(interval) && has_own_core() && !fixed_time_end(interval));
		EXPECT(sched_getscheduler(0) == SCHED_OTHER && cpus_allowed() == cpus);
	}
	EXPECT(!fixed_time_begin(plain) && fixed_time_begin(interval) == -ENOTSUP &&
	       !fixed_time_end(plain));
}

static void write_paranoia(const char *level)
{
	EXPECT(write(open("/proc/sys/kernel/perf_event_paranoid", O_WRONLY), level, 1) == 1);
}

TEST(exclusive_names_each_missing_condition)
{
	/* Attaches while it is root. */
	CREATE("attach", .budget_ns = MS);
	write_paranoia("0");
	expect_refusal(FIXED_TIME_LEVEL_EXCLUSIVE, "perf_event_paranoid");
	write_paranoia("2");

	EXPECT(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 1 << 20, RLIM_INFINITY }));
	EXPECT(!setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 10 }));
	EXPECT(!setuid(NOBODY));
	expect_refusal(FIXED_TIME_LEVEL_EXCLUSIVE, "RLIMIT_MEMLOCK is only 1024 KiB");
	EXPECT(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
	expect_refusal(FIXED_TIME_LEVEL_EXCLUSIVE, "RLIMIT_RTPRIO");
	EXPECT(!setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 10, 10 }));
	timed_call(CREATE("granted", .budget_ns = MS, .require = FIXED_TIME_LEVEL_EXCLUSIVE), 0);
	EXPECT(has_own_core());
}

/* The guest has isolcpus and nohz_full for its last CPU. */
TEST(constant_trace_moves_to_the_interrupt_free_core)
{
	EXPECT(sched_getcpu() != 2);
	timed_call(CREATE("trace", .budget_ns = MS, .mode = FIXED_TIME_MODE_CONSTANT_TRACE), 0);
	EXPECT(sched_getcpu() == 2);
}
