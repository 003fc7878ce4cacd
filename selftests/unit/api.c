// SPDX-License-Identifier: MIT
/* The C interface, through real calls. */
#include <pthread.h>
#include <sys/resource.h>

#include "calls.h"

static void set_flag(void *flag)
{
	*(int *)flag = 1;
}

TEST(no_call_is_shorter_than_its_budget)
{
	struct fixed_time_interval *spinning = CREATE("spinning", .budget_ns = 20000);
	struct fixed_time_interval *sleeping =
		CREATE("sleeping", .budget_ns = 2 * MS, .wait = FIXED_TIME_WAIT_SLEEP);

	for (int i = 0; i < 5000; i++)
		EXPECT(timed_call(spinning, i) >= 20000);
	for (int i = 0; i < 50; i++)
		EXPECT(timed_call(sleeping, i * 30000) >= 2 * MS);
	EXPECT(stats(spinning).calls == 5000);
	EXPECT(stats(spinning).level >= FIXED_TIME_LEVEL_PADDING);
}

TEST(a_sleeping_wait_leaves_the_cpu)
{
	struct fixed_time_interval *interval =
		CREATE("nap", .budget_ns = 200 * MS, .wait = FIXED_TIME_WAIT_SLEEP);
	clock_t before = clock();

	timed_call(interval, 0);
	EXPECT(clock() - before < CLOCKS_PER_SEC / 50);
}

TEST(the_budget_scales_with_the_length)
{
	struct fixed_time_interval *interval = CREATE("hash", .budget_ns = MS, .per_unit_ns = 1000);
	uint64_t start = ft_clock_monotonic();

	EXPECT(!fixed_time_begin_length(interval, 20000));
	EXPECT(!fixed_time_end(interval));
	EXPECT(ft_clock_monotonic() - start >= 21 * MS);
	EXPECT(fixed_time_begin_length(interval, UINT64_MAX) == -EOVERFLOW);
	EXPECT(fixed_time_end(interval) == -EINVAL);
}

TEST(service_is_refused_after_the_allowed_overtimes)
{
	struct fixed_time_interval *interval =
		CREATE("short", .budget_ns = MS, .max_overtimes = 2, .wait = FIXED_TIME_WAIT_SLEEP);
	int ran = 0;
	pid_t child;

	EXPECT(timed_call(interval, 5 * MS / 2) >= 4 * MS);
	/* A forked worker spends the same allowance. */
	child = fork();
	if (!child)
		_exit(timed_call(interval, 5 * MS) < 8 * MS);
	expect_success_of(child);
	EXPECT(fixed_time_call(interval, set_flag, &ran) == -ETIME && !ran);
	EXPECT(strstr(fixed_time_error(), "[short] is refused after 2 overtimes") != NULL);
	EXPECT(stats(interval).overtimes == 1 && stats(interval).refusals == 1);
}

static void *overrun_once(void *interval)
{
	timed_call(interval, 35 * MS);
	return NULL;
}

TEST(threads_and_forked_workers_share_a_rise)
{
	struct fixed_time_interval *interval = CREATE("rising", .budget_ns = 10 * MS);
	pthread_t thread;
	pid_t child = fork();

	if (!child) {
		overrun_once(interval);
		_exit(pthread_create(&thread, NULL, overrun_once, interval) ||
		      pthread_join(thread, NULL));
	}
	expect_success_of(child);
	EXPECT(timed_call(interval, 0) >= 40 * MS);
}

TEST(the_outermost_interval_owns_the_deadline)
{
	struct fixed_time_interval *outer = CREATE("outer", .budget_ns = 20 * MS);
	struct fixed_time_interval *inner = CREATE("inner", .budget_ns = 60000 * MS);
	uint64_t start = ft_clock_monotonic();

	EXPECT(!fixed_time_begin(outer));
	for (int depth = 0; depth < 1000; depth++)
		EXPECT(!fixed_time_begin(inner));
	for (int depth = 1; depth < 1000; depth++)
		EXPECT(!fixed_time_end(inner));
	EXPECT(fixed_time_end(outer) == -EINVAL);
	EXPECT(!fixed_time_end(inner) && !fixed_time_end(outer));
	EXPECT(ft_clock_monotonic() - start >= 20 * MS &&
	       ft_clock_monotonic() - start < 30000 * MS);
	EXPECT(fixed_time_end(outer) == -EINVAL);
}

TEST(calls_after_a_missed_end_are_refused_but_one_stall_is_forgiven)
{
	struct fixed_time_interval *interval = CREATE("forgotten", .budget_ns = 1000);

	EXPECT(!fixed_time_begin(interval) && !usleep(1010000));
	EXPECT(!fixed_time_begin(interval) && !fixed_time_end(interval) && !usleep(1010000));
	EXPECT(fixed_time_begin(interval) == -ETIME);
	EXPECT(strstr(fixed_time_error(), "end that on every path") != NULL);
	_exit(0); /* exit() would climb the ladder first */
}

static void begin_only(void *interval)
{
	EXPECT(!fixed_time_begin(interval));
}

TEST(a_call_whose_work_leaves_an_interval_open_is_padded_and_closed)
{
	struct fixed_time_interval *outer = CREATE("outer", .budget_ns = 5 * MS);
	struct fixed_time_interval *left_open[] = { outer, CREATE("inner", .budget_ns = 1000) };

	for (int i = 0; i < 2; i++) {
		uint64_t start = ft_clock_monotonic();

		EXPECT(fixed_time_call(outer, begin_only, left_open[i]) == -EINVAL);
		EXPECT(ft_clock_monotonic() - start >= 5 * MS);
		EXPECT(timed_call(outer, 0) >= 5 * MS);
	}
}

TEST(an_eager_cleanse_is_not_lost_inside_a_lazy_interval)
{
	struct fixed_time_interval *lazy = CREATE("lazy", .budget_ns = MS);
	struct fixed_time_interval *eager =
		CREATE("eager", .flags = FIXED_TIME_CLEANSE_EAGERLY, .budget_ns = MS);

	EXPECT(!fixed_time_begin(lazy) && fixed_time_begin(eager) == -ENOTSUP);
	EXPECT(strstr(fixed_time_error(), "[eager] requires cleanse = eager") != NULL);
	EXPECT(!fixed_time_end(lazy) && !fixed_time_begin(eager));
	timed_call(lazy, 0);
	timed_call(eager, 0);
	EXPECT(!fixed_time_end(eager));
}

static long faults_so_far(void)
{
	struct rusage usage;

	EXPECT(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt;
}

TEST(a_forked_childs_sweep_takes_its_faults_before_the_work)
{
	struct fixed_time_interval *lazy = CREATE("lazy", .budget_ns = MS);
	struct fixed_time_interval *eager =
		CREATE("eager", .flags = FIXED_TIME_CLEANSE_EAGERLY, .budget_ns = MS);
	pid_t child;
	int status;

	timed_call(eager, 0);
	child = fork();
	if (!child) {
		long faults;

		timed_call(lazy, 0);
		EXPECT(!fixed_time_begin(eager));
		faults = faults_so_far();
		EXPECT(!fixed_time_end(eager));
		_exit(faults_so_far() - faults > 32);
	}
	EXPECT(waitpid(child, &status, 0) == child && !status);
}

TEST(errno_survives)
{
	struct fixed_time_interval *interval;

	errno = EDOM;
	interval = CREATE("errno", .budget_ns = MS, .wait = FIXED_TIME_WAIT_SLEEP);
	EXPECT(!fixed_time_begin(interval) && errno == EDOM);
	errno = ERANGE;
	EXPECT(!fixed_time_end(interval) && errno == ERANGE);
	EXPECT(fixed_time_lookup("missing", &interval) == -ENOENT && errno == ERANGE);
}

static void *call_often(void *interval)
{
	for (int i = 0; i < 500; i++)
		EXPECT(timed_call(interval, 0) >= 10000);
	return NULL;
}

TEST(threads_share_an_interval_while_others_fork)
{
	struct fixed_time_interval *interval = CREATE("shared", .budget_ns = 10000);
	pthread_t threads[12];

	for (int i = 0; i < 12; i++)
		EXPECT(!pthread_create(&threads[i], NULL, call_often, interval));
	for (int i = 0; i < 5; i++) {
		pid_t child = fork();

		if (!child) {
			call_often(interval);
			_exit(stats(interval).calls != 500);
		}
		expect_success_of(child);
	}
	for (int i = 0; i < 12; i++)
		EXPECT(!pthread_join(threads[i], NULL));
	EXPECT(stats(interval).calls == 12 * 500);
}

TEST(a_child_forked_inside_an_interval_is_padded)
{
	struct fixed_time_interval *interval = CREATE("fork", .budget_ns = 30 * MS);
	uint64_t start = ft_clock_monotonic();
	pid_t child;

	EXPECT(!fixed_time_begin(interval));
	child = fork();
	EXPECT(!fixed_time_end(interval) && ft_clock_monotonic() - start >= 30 * MS);
	if (!child)
		_exit(timed_call(interval, 0) < 30 * MS);
	expect_success_of(child);
}

static void leave_thread(void *unused)
{
	pthread_exit(unused);
}

static void *exit_inside_call(void *interval)
{
	fixed_time_call(interval, leave_thread, NULL);
	return interval;
}

static void *return_without_end(void *interval)
{
	EXPECT(!fixed_time_begin(interval));
	return NULL;
}

TEST(an_exit_inside_an_interval_is_padded)
{
	struct fixed_time_interval *interval = CREATE("exit", .budget_ns = 50 * MS);
	void *(*ways[])(void *) = { exit_inside_call, return_without_end };
	uint64_t start = ft_clock_monotonic();
	pthread_t thread;
	pid_t child;

	for (int i = 0; i < 2; i++)
		EXPECT(!pthread_create(&thread, NULL, ways[i], interval) &&
		       !pthread_join(thread, NULL));
	child = fork();
	if (!child)
		exit(fixed_time_begin(interval));
	expect_success_of(child);
	EXPECT(ft_clock_monotonic() - start >= 150 * MS);
}

/* Enough calls to draw randomness, and late enough to be warned of. */
static void *call_while_cancelled(void *interval)
{
	EXPECT(!pthread_cancel(pthread_self()));
	for (int i = 0; i < 1000; i++)
		timed_call(interval, 5000);
	return interval;
}

TEST(a_call_is_no_cancellation_point)
{
	struct fixed_time_interval *interval = CREATE("cancelled", .budget_ns = 1000);
	pthread_t thread;
	void *result;

	EXPECT(!pthread_create(&thread, NULL, call_while_cancelled, interval));
	EXPECT(!pthread_join(thread, &result) && result == interval);
}

TEST(bad_arguments_are_refused)
{
	struct {
		struct fixed_time_options known;
		uint64_t newer;
	} options = { { .size = sizeof(options) }, 0 };
	struct fixed_time_interval *interval, *found;
	static char table[64];

	EXPECT(fixed_time_create("a", &options.known, &interval) == -EINVAL && !interval);
	EXPECT(strstr(fixed_time_error(), "no budget") != NULL);
	options.known.budget_ns = 1000;
	options.known.wait = 7;
	EXPECT(fixed_time_create("a", &options.known, &interval) == -EINVAL);
	options.known.wait = 0;
	options.newer = 1;
	EXPECT(fixed_time_create("a", &options.known, &interval) == -EINVAL);
	options.newer = 0;
	EXPECT(fixed_time_create("", &options.known, &interval) == -EINVAL);
	EXPECT(!fixed_time_create("a", &options.known, &interval));
	EXPECT(fixed_time_create("a", &options.known, &found) == -EEXIST);
	EXPECT(!fixed_time_lookup("a", &found) && found == interval);

	EXPECT(fixed_time_begin(NULL) == -EINVAL && fixed_time_end(NULL) == -EINVAL);
	EXPECT(fixed_time_call(interval, NULL, NULL) == -EINVAL);
	for (int i = 0; i < 16; i++)
		EXPECT(!fixed_time_declare(interval, table, sizeof(table)));
	EXPECT(fixed_time_declare(interval, table, sizeof(table)) == -ENOSPC);
}
