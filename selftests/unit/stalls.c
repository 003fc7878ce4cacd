// SPDX-License-Identifier: MIT
/* What a wait for the CPU does to a deadline, and how blocking ends the credit for it. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "calls.h"
#include "filter.h"

static uint64_t cpu_ns(void)
{
	return ft_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void compute(void *ns)
{
	compute_for((uintptr_t)ns);
}

static void nap(void *ns)
{
	usleep((uintptr_t)ns / 1000);
}

/* The CPU time of a call. */
static uint64_t call(struct fixed_time_interval *interval, void (*work)(void *), uintptr_t ns)
{
	uint64_t start = cpu_ns();

	EXPECT(!fixed_time_call(interval, work, (void *)ns));
	return cpu_ns() - start;
}

/* They take three quarters of this CPU until the test ends. */
static void start_rivals(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	EXPECT(!sched_setaffinity(0, sizeof(one), &one));
	for (int i = 0; i < 3; i++) {
		if (fork())
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		spin(10000 * MS);
		_exit(0);
	}
}

TEST(waiting_for_a_cpu_extends_the_deadline_unless_it_is_absorbed)
{
	struct fixed_time_interval *credits = CREATE("credits", .budget_ns = 60 * MS);
	struct fixed_time_interval *absorbs =
		CREATE("absorbs", .budget_ns = 60 * MS, .stalls = FIXED_TIME_STALLS_ABSORB);

	start_rivals();
	EXPECT(call(credits, compute, 0) >= 56 * MS);
	EXPECT(call(credits, compute, 35 * MS) >= 56 * MS);
	EXPECT(stats(credits).overtimes == 0);
	EXPECT(stats(credits).stalls == FIXED_TIME_STALLS_CREDIT);

	call(absorbs, compute, 35 * MS);
	EXPECT(stats(absorbs).overtimes == 1 && stats(absorbs).overruns == 0);
	EXPECT(stats(absorbs).stalls == FIXED_TIME_STALLS_ABSORB);
}

TEST(work_that_is_too_long_is_an_overrun_beside_rivals_too)
{
	struct fixed_time_interval *interval = CREATE("short", .budget_ns = 5 * MS);

	start_rivals();
	EXPECT(call(interval, compute, 7 * MS) >= 9 * MS);
	EXPECT(stats(interval).overtimes == 1 && stats(interval).overruns == 1);
}

/* With credit for the nap, the call would be punctual, and end 25 ms after the others. */
TEST(a_call_that_blocks_past_its_budget_gets_no_credit_and_has_overrun)
{
	struct fixed_time_interval *interval = CREATE("blocker", .budget_ns = 20 * MS);

	call(interval, nap, 25 * MS);
	EXPECT(stats(interval).overtimes == 1 && stats(interval).overruns == 1);
}

TEST(blocking_that_recurs_ends_the_credit_until_it_has_stopped)
{
	struct fixed_time_interval *interval = CREATE("brief", .budget_ns = MS / 10);

	for (int i = 0; i < 2; i++) {
		EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
		call(interval, nap, 1000);
	}
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_ABSORB);
	EXPECT(!usleep(2100000));
	call(interval, compute, 0);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
}

static void *call_once(void *interval)
{
	call(interval, compute, 100 * MS);
	return NULL;
}

TEST(one_stop_that_catches_several_calls_leaves_the_credit)
{
	struct fixed_time_interval *interval = CREATE("stopped", .budget_ns = 150 * MS);
	pid_t child = fork();
	pthread_t threads[3];

	if (!child) {
		for (int i = 0; i < 3; i++)
			EXPECT(!pthread_create(&threads[i], NULL, call_once, interval));
		while (stats(interval).calls < 3)
			usleep(1000);
		EXPECT(!usleep(20000) && !raise(SIGSTOP));
		for (int i = 0; i < 3; i++)
			EXPECT(!pthread_join(threads[i], NULL));
		_exit(0);
	}
	EXPECT(waitpid(child, NULL, WUNTRACED) == child && !usleep(5000) && !kill(child, SIGCONT));
	expect_success_of(child);
	call(interval, compute, 0);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
}

static void *echo(void *pipes)
{
	const int *fd = pipes;
	char byte;

	while (read(fd[0], &byte, 1) == 1 && write(fd[3], &byte, 1) == 1)
		;
	return NULL;
}

/* An exchange with a thread on the same CPU is the briefest block that there is. */
TEST(blocking_between_calls_does_not_end_the_credit)
{
	struct fixed_time_interval *interval = CREATE("server", .budget_ns = 100000);
	pthread_t thread;
	char byte = 0;
	int fd[4];

	start_rivals();
	EXPECT(!pipe(fd) && !pipe(fd + 2) && !pthread_create(&thread, NULL, echo, fd));
	for (int i = 0; i < 600; i++) {
		EXPECT(write(fd[1], &byte, 1) == 1 && read(fd[2], &byte, 1) == 1);
		call(interval, compute, 0);
	}
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
}

TEST(a_worker_that_blocks_ends_the_credit_of_its_relatives)
{
	struct fixed_time_interval *interval = CREATE("family", .budget_ns = 20 * MS);
	pid_t child = fork();

	if (!child)
		_exit(fixed_time_call(interval, nap, (void *)MS) ||
		      fixed_time_call(interval, nap, (void *)(2 * MS)));
	expect_success_of(child);
	call(interval, compute, 0);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_ABSORB);
}

TEST(a_child_forked_inside_an_interval_is_not_credited_with_its_parents_life)
{
	struct fixed_time_interval *interval = CREATE("forked", .budget_ns = 5 * MS);
	pid_t child;

	EXPECT(!fixed_time_begin(interval));
	compute((void *)(8 * MS));
	child = fork();
	EXPECT(!fixed_time_end(interval));
	if (!child)
		_exit(stats(interval).overtimes != 1);
	expect_success_of(child);
}

TEST(credit_trips_no_filter_that_allows_the_documented_calls)
{
	static const int allowed[] = { SYS_getrandom,  SYS_clock_gettime, SYS_getrusage, SYS_write,
				       SYS_exit_group, SYS_mmap,	  SYS_madvise };
	struct fixed_time_interval *interval = CREATE("filtered", .budget_ns = 10 * MS);

	start_rivals();
	filter(allowed, sizeof(allowed) / sizeof(*allowed), SECCOMP_RET_ALLOW,
	       SECCOMP_RET_KILL_PROCESS);
	for (int i = 0; i < 3; i++)
		EXPECT(call(interval, compute, MS) >= 9 * MS);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
}

static void expect_absorbing_without(int denied)
{
	struct fixed_time_interval *interval = CREATE("blind", .budget_ns = MS);

	filter(&denied, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	EXPECT(timed_call(interval, 0) >= MS);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_ABSORB);
}

TEST(without_getrusage_an_interval_absorbs)
{
	expect_absorbing_without(SYS_getrusage);
}

TEST(without_the_cpu_clock_an_interval_absorbs)
{
	expect_absorbing_without(SYS_clock_gettime);
}

TEST(credit_needs_no_file_or_descriptor)
{
	struct fixed_time_interval *interval = CREATE("crowded", .budget_ns = MS);

	EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	EXPECT(timed_call(interval, 0) >= MS);
	EXPECT(stats(interval).stalls == FIXED_TIME_STALLS_CREDIT);
}

/* A sleep would be a voluntary switch, and could end long after the deadline. */
static void *sleep_with_any_slack(void *interval)
{
	struct rusage before, after;

	for (int is_long = 0; is_long < 2; is_long++) {
		EXPECT(!prctl(PR_SET_TIMERSLACK, is_long ? 500 * MS : 1));
		EXPECT(!getrusage(RUSAGE_THREAD, &before));
		EXPECT(timed_call(interval, 0) >= 100 * MS);
		EXPECT(!getrusage(RUSAGE_THREAD, &after));
		EXPECT((after.ru_nvcsw == before.ru_nvcsw) == is_long);
	}
	return NULL;
}

TEST(a_thread_does_not_sleep_when_its_timer_slack_would_make_it_late)
{
	pthread_t thread;

	EXPECT(!pthread_create(
		&thread, NULL, sleep_with_any_slack,
		CREATE("slack", .budget_ns = 100 * MS, .wait = FIXED_TIME_WAIT_SLEEP)));
	EXPECT(!pthread_join(thread, NULL));
}

TEST(a_sleeper_cannot_ask_for_credit)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .budget_ns = MS,
					      .wait = FIXED_TIME_WAIT_SLEEP,
					      .stalls = FIXED_TIME_STALLS_CREDIT };
	struct fixed_time_interval *interval;

	EXPECT(fixed_time_create("both", &options, &interval) == -EINVAL);
}
