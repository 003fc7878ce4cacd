// SPDX-License-Identifier: MIT
/* A hostile environment gives a full pad or a clear error, and never a short pad. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "calls.h"
#include "filter.h"

#define NOBODY 65534

TEST(a_filter_that_allows_the_documented_calls_is_not_tripped)
{
	static const int allowed[] = { SYS_getrandom, SYS_ioctl,      SYS_clock_gettime,
				       SYS_write,     SYS_newfstatat, SYS_openat,
				       SYS_read,      SYS_close,      SYS_exit_group };
	struct fixed_time_interval *interval = CREATE("filtered", .budget_ns = 20000);

	filter(allowed, 9, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
	for (int i = 0; i < 5000; i++)
		EXPECT(timed_call(interval, 0) >= 20000);
}

TEST(denied_randomness_is_an_error)
{
	static const int denied[] = { SYS_getrandom, SYS_ioctl };
	struct fixed_time_interval *interval = CREATE("starved", .budget_ns = 1000);

	filter(denied, 2, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	EXPECT(fixed_time_begin(interval) == -EIO);
	EXPECT(strstr(fixed_time_error(), "seccomp") != NULL);
}

TEST(a_denied_sleep_spins_instead)
{
	static const int denied[] = { SYS_clock_nanosleep };
	struct fixed_time_interval *interval =
		CREATE("awake", .budget_ns = 5 * MS, .wait = FIXED_TIME_WAIT_SLEEP);

	filter(denied, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	EXPECT(timed_call(interval, 0) >= 5 * MS);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	signals += number > 0;
}

TEST(a_signal_storm_does_not_cut_a_wait)
{
	struct itimerval often = { { 0, 200 }, { 0, 200 } };

	EXPECT(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count_signal }, NULL));
	EXPECT(!setitimer(ITIMER_REAL, &often, NULL));
	for (uint32_t wait = 0; wait < 2; wait++) {
		struct fixed_time_interval *interval =
			CREATE(wait ? "sleep" : "spin", .budget_ns = 20 * MS, .wait = wait);

		for (int i = 0; i < 5; i++)
			EXPECT(timed_call(interval, 0) >= 20 * MS);
	}
	EXPECT(signals > 10);
}

TEST(a_stop_inside_an_interval_ends_on_a_rung)
{
	struct fixed_time_interval *interval = CREATE("stopped", .budget_ns = 20 * MS);
	pid_t child = fork();
	int status;

	if (!child) {
		uint64_t start = ft_clock_monotonic();

		EXPECT(!fixed_time_begin(interval) && !raise(SIGSTOP) && !fixed_time_end(interval));
		_exit(ft_clock_monotonic() - start < 80 * MS || stats(interval).overtimes != 1);
	}
	EXPECT(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	usleep(50000);
	EXPECT(!kill(child, SIGCONT));
	expect_success_of(child);
}

TEST(a_small_memory_lock_limit_is_named)
{
	struct fixed_time_options options = { .size = sizeof(options), .budget_ns = 1000 };
	struct fixed_time_interval *interval;

	EXPECT(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }));
	EXPECT(geteuid() || !setuid(NOBODY));
	EXPECT(!mlockall(MCL_FUTURE));
	EXPECT(fixed_time_create("locked", &options, &interval) == -ENOMEM);
	EXPECT(strstr(fixed_time_error(), "RLIMIT_MEMLOCK") != NULL);
}

TEST(padding_needs_no_privilege_file_or_descriptor)
{
	struct fixed_time_interval *interval;

	EXPECT(geteuid() || !setuid(NOBODY));
	EXPECT(!setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 0 }));
	EXPECT(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 }));
	EXPECT(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	interval = CREATE("sandboxed", .budget_ns = MS);
	EXPECT(timed_call(interval, 0) >= MS);
	EXPECT(stats(interval).level == FIXED_TIME_LEVEL_PADDING);
}

TEST(a_descriptor_number_that_the_program_reused_is_left_alone)
{
	struct fixed_time_interval *interval = CREATE("daemon", .budget_ns = 1000);
	int null = open("/dev/null", O_RDONLY);
	pid_t child;

	for (int fd = null + 1; fd < 256; fd++)
		EXPECT(dup2(null, fd) == fd);
	child = fork();
	if (!child) {
		EXPECT(timed_call(interval, 0) >= 1000);
		for (int fd = null; fd < 256; fd++)
			EXPECT(fcntl(fd, F_GETFD) == 0);
		_exit(0);
	}
	expect_success_of(child);
}
