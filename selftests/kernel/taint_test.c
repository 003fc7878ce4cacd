// SPDX-License-Identifier: MIT
/* When cores are cleansed, and what that may cost others. Needs --icount. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "harness.h"
#include "trace.h"

#define NAPS 50

/* Root runs too: the parent at the end, and whatever forwards the output. */
#define BY_ROOT 5

static void nothing(void *unused)
{
}

/* Real-time, so that the rival runs only in the naps. */
static void call_and_nap(uid_t user)
{
	struct fixed_time_interval *interval =
		make_interval("nap", (struct fixed_time_options){ .budget_ns = 100 * US });

	must(mlockall(MCL_CURRENT));
	run_first(1);
	become(user);
	for (int i = 0; i < NAPS; i++) {
		if (fixed_time_call(interval, nothing, NULL))
			errx(1, "%s", fixed_time_error());
		nap_ns(2 * MS);
	}
}

/* An earlier test may have left root's taint on the core. */
static int64_t count_from_clean(const char *counter)
{
	int fd = open_device();

	call_bare(fd, FIXEDTIME_IOC_CLEANSE);
	close(fd);
	return status(counter);
}

/* The cleanses that the statements cause in a child. Its end wakes root, which may add one. */
#define cleanses_of(counter, ...)                            \
	({                                                   \
		int64_t before_ = count_from_clean(counter); \
		if (join(spawn(__VA_ARGS__)))                \
			errx(1, "the child failed");         \
		status(counter) - before_;                   \
	})

static int64_t cleanses_beside(uid_t user, uid_t rival_user)
{
	pid_t rival = spawn(become(rival_user); spin_ns(10 * SECOND));
	int64_t count = cleanses_of("cleanses", call_and_nap(user));

	stop(rival);
	return count;
}

TEST(each_nap_beside_another_user_costs_one_cleanse)
{
	int64_t count = cleanses_beside(new_user(), new_user());

	TH_LOG("%d naps, %ld cleanses", NAPS, count);
	EXPECT_GE(count, NAPS);
	EXPECT_LE(count, NAPS + BY_ROOT);
}

TEST(naps_beside_the_same_user_cost_next_to_none)
{
	uid_t user = new_user();
	int64_t count = cleanses_beside(user, user);

	TH_LOG("%d naps, %ld cleanses", NAPS, count);
	EXPECT_LE(count, BY_ROOT);
}

/* Becomes @user in a user namespace that @owner makes. */
static void enter_sandbox(uid_t owner, uid_t user)
{
	char path[64], map[64];
	int made[2];
	pid_t mapper;

	snprintf(path, sizeof(path), "/proc/%d/uid_map", getpid());
	snprintf(map, sizeof(map), "0 %u 1", user);
	must(pipe(made));
	mapper = spawn(must(read(made[0], &(char){ 0 }, 1)); write_text(path, map));
	become(owner);
	must(unshare(CLONE_NEWUSER));
	must(write(made[1], "", 1));
	join(mapper);
	must(setresuid(0, 0, 0));
}

TEST(a_task_that_differs_only_in_one_id_or_in_its_sandbox_is_cleansed_for)
{
	for (int which = 0; which < 3; which++) {
		uid_t user = new_user(), other = new_user();
		pid_t rival = spawn({
			if (which == 2)
				enter_sandbox(other, user);
			else
				must(setresuid(which ? user : other, which ? other : user, user));
			spin_ns(10 * SECOND);
		});

		nap_ns(50 * MS);
		EXPECT_GE(cleanses_of("cleanses", call_and_nap(user)), NAPS);
		stop(rival);
	}
}

static int64_t cleanses_between_services(void)
{
	pid_t rival = spawn(in_a_service(0); spin_ns(10 * SECOND));
	int64_t count = cleanses_of("cleanses", join_cgroup("second"); call_and_nap(1000));

	stop(rival);
	return count;
}

TEST(separated_services_of_one_user_are_cleansed_for)
{
	change_setting("domain_cgroup_depth", 1);
	EXPECT_GE(cleanses_between_services(), NAPS);
	change_setting("domain_cgroup_depth", 0);
}

TEST(a_taint_outlives_idle_and_kernel_threads)
{
	int64_t count = cleanses_of("cleanse.lazy", call_and_nap(new_user()));

	EXPECT_GE(count, 1);
	EXPECT_LE(count, BY_ROOT);
}

TEST(a_thread_that_enters_no_interval_taints_nothing)
{
	EXPECT_EQ(0, cleanses_of("cleanses", become(new_user()); attach(); nap_ns(MS)));
}

static void nap_in_phase(uint32_t phase)
{
	struct link link = attach();

	run_first(99);
	enter(&link, SECOND);
	link.control->phase = phase;
	nap_ns(MS);
	leave(&link);
}

TEST(blocking_in_the_work_cleanses_at_once_and_in_the_pad_does_not)
{
	EXPECT_EQ(1, cleanses_of("cleanse.immediate", nap_in_phase(FIXEDTIME_PHASE_WORK)));
	EXPECT_EQ(0, cleanses_of("cleanse.immediate", nap_in_phase(FIXEDTIME_PHASE_PAD)));
}

static void be_preempted_in_phase(uint32_t phase)
{
	struct link link = attach();

	run_first(98);
	spawn(sched_yield());
	enter(&link, SECOND);
	link.control->phase = phase;
	/* Stepping below the child hands it the CPU. */
	run_first(97);
	leave(&link);
}

TEST(a_preemption_cleanses_at_once_in_the_work_and_the_pad_alike)
{
	EXPECT_EQ(1, cleanses_of("cleanse.immediate", be_preempted_in_phase(FIXEDTIME_PHASE_WORK)));
	EXPECT_EQ(1, cleanses_of("cleanse.immediate", be_preempted_in_phase(FIXEDTIME_PHASE_PAD)));
}

/* Leaves traces, and lets go of the descriptor with no switch in between. */
static void taint_and_close(void)
{
	struct link link = attach();

	enter(&link, MS);
	leave(&link);
	detach(&link);
}

TEST(closing_the_descriptor_does_not_lose_the_taint)
{
	EXPECT_EQ(1, cleanses_of("cleanse.lazy", run_first(99); become(new_user());
				 taint_and_close()));
}

/* The new user is root, like this observer, whom the old user's traces must not reach. */
TEST(a_change_of_user_does_not_hand_over_the_traces)
{
	struct link link;

	EXPECT_EQ(1, cleanses_of("cleanse.lazy", run_first(99); become(new_user()); link = attach();
				 enter(&link, MS); leave(&link); become(0)));
}

/* As a server starts a worker. The parent waits, so that no switch can be the cause. */
static int64_t cleanses_as_a_worker_turns(void (*turn)(void))
{
	int64_t before;

	run_first(99);
	before = count_from_clean("cleanses");
	taint_and_close();
	return WEXITSTATUS(join(spawn(turn(); _exit(status("cleanses") - before))));
}

static void stay_as_it_is(void)
{
	become(0);
}

static void turn_into_another_user(void)
{
	become(new_user());
	become(0);
}

static void turn_into_another_service(void)
{
	join_cgroup("worker");
}

TEST(a_worker_that_changes_its_user_or_service_goes_on_with_a_clean_core)
{
	EXPECT_EQ(0, cleanses_as_a_worker_turns(stay_as_it_is));
	EXPECT_EQ(1, cleanses_as_a_worker_turns(turn_into_another_user));
	change_setting("domain_cgroup_depth", 1);
	EXPECT_EQ(1, cleanses_as_a_worker_turns(turn_into_another_service));
	change_setting("domain_cgroup_depth", 0);
}

/* The parent waits as the taint's owner, so that no switch can be the cause. */
TEST(another_users_program_starts_on_a_clean_core)
{
	uid_t user = new_user();
	int64_t before;

	run_first(99);
	before = count_from_clean("cleanse.lazy");
	become(user);
	/* BusyBox is static and in memory, so it starts without waiting for anything. */
	ASSERT_EQ(0, join(spawn(taint_and_close(); become(0);
				must(execl("/vm/bin/busybox", "true", NULL)))));
	become(0);
	EXPECT_EQ(before + 1, status("cleanse.lazy"));
}

static void taint_and_hand_over(int marker)
{
	struct link link = attach();

	become(new_user());
	enter(&link, MS);
	leave(&link);
	dprintf(marker, "from");
	raise(SIGSTOP);
}

/* Under the run queue's lock, the task that is leaving would still be the current one. */
TEST(a_cleanse_runs_after_the_switch_and_before_the_next_users_code)
{
	int64_t under_lock = status("cleanse.under_lock");
	int marker = trace_cleanses();
	char in_this_task[32];
	pid_t child;

	run_first(99);
	join(child = spawn(taint_and_hand_over(marker)));
	dprintf(marker, "to");
	stop(child);
	snprintf(in_this_task, sizeof(in_this_task), "-%d ", getpid());
	EXPECT_EQ(1, cleanses_traced(in_this_task));
	EXPECT_EQ(under_lock, status("cleanse.under_lock"));
}

static int64_t time_cleanse_through(int fd)
{
	int64_t start = now_ns();

	call_bare(fd, FIXEDTIME_IOC_CLEANSE);
	return now_ns() - start;
}

static int64_t time_cleanse(void)
{
	return time_cleanse_through(open_device());
}

/* Neither a charge late in a long work nor a false start is a debt to be slept off. */
TEST(a_domain_with_no_debt_never_waits_after_a_cleanse)
{
	int64_t pad = info().cleanse_ns;
	struct link link;

	run_first(99);
	become(new_user());
	link = attach();
	enter(&link, 10 * SECOND);
	nap_ns(2 * SECOND);
	nap_ns(MS);
	EXPECT_LT(time_cleanse_through(link.fd), 2 * pad);
	leave(&link);
	detach(&link);

	link = attach();
	enter(&link, MS);
	link.control->start = 0;
	EXPECT_LT(time_cleanse_through(link.fd), 2 * pad);
	leave(&link);
}

TEST(a_cleanse_takes_its_padded_time)
{
	int64_t pad = info().cleanse_ns, overruns = status("cleanse.overruns"), took;

	run_first(99);
	took = time_cleanse();
	EXPECT_GE(took, pad);
	EXPECT_LT(took, pad * 2);

	change_setting("cleanse_pad_us", 5000);
	took = time_cleanse();
	EXPECT_GE(took, 5 * MS);
	EXPECT_LT(took, 6 * MS);
	EXPECT_EQ(overruns, status("cleanse.overruns"));

	change_setting("cleanse_pad_us", 1);
	EXPECT_LT(time_cleanse(), pad);
	EXPECT_EQ(overruns + 1, status("cleanse.overruns"));
	change_setting("cleanse_pad_us", 0);
}

/* Ways to make the core cleanse for each byte that root sends. */
static void claim_to_be_inside(int peer, int bytes)
{
	struct link link = attach();
	char byte;

	enter(&link, MS);
	while (bytes--)
		must(read(peer, &byte, 1));
	leave(&link);
}

static void stay_in_one_system_call(int peer, int bytes)
{
	struct link link = attach();

	enter(&link, MS);
	must(recv(peer, malloc(bytes), bytes, MSG_WAITALL));
	leave(&link);
}

static void reopen_each_time(int peer, int bytes)
{
	char byte;

	while (bytes--) {
		taint_and_close();
		must(read(peer, &byte, 1));
	}
}

/* The next task is the one that woke it, which need not have meant to. */
static void follow_the_waker(int peer, int bytes)
{
	struct link link = attach();

	for (char byte; bytes--; must(read(peer, &byte, 1))) {
		enter(&link, MS);
		leave(&link);
	}
}

static void start_a_thread_each_time(int peer, int bytes, void *(*work)(void *))
{
	long fd = open_device();
	pthread_t thread;

	for (char byte; bytes--; must(read(peer, &byte, 1)))
		if (pthread_create(&thread, NULL, work, (void *)fd))
			errx(1, "no thread");
}

static void *ask_for_a_taint(void *fd)
{
	int error = call_bare((long)fd, FIXEDTIME_IOC_TAINT);

	if (error && error != -EDQUOT)
		errx(1, "TAINT: %s", strerror(-error));
	return NULL;
}

static void taint_from_new_threads(int peer, int bytes)
{
	start_a_thread_each_time(peer, bytes, ask_for_a_taint);
}

static void *attach_and_block(void *unused)
{
	struct link link = attach();

	enter(&link, MS);
	nap_ns(100 * US);
	leave(&link);
	return NULL;
}

static void attach_new_threads(int peer, int bytes)
{
	start_a_thread_each_time(peer, bytes, attach_and_block);
}

FIXTURE(greedy){};
FIXTURE_SETUP(greedy)
{
	change_setting("cleanse_pad_us", 1000);
}
FIXTURE_TEARDOWN(greedy)
{
	change_setting("cleanse_pad_us", 0);
	change_setting("cleanse_share", 25);
}
FIXTURE_VARIANT(greedy)
{
	void (*consume)(int peer, int bytes);
	int overdraft; /* in cleanses */
};
FIXTURE_VARIANT_ADD(greedy, inside){ claim_to_be_inside, 0 };
FIXTURE_VARIANT_ADD(greedy, system_call){ stay_in_one_system_call, 0 };
FIXTURE_VARIANT_ADD(greedy, reopening){ reopen_each_time, 0 };
FIXTURE_VARIANT_ADD(greedy, woken){ follow_the_waker, 0 };
FIXTURE_VARIANT_ADD(greedy, unattached_threads){ taint_from_new_threads, 10 };
FIXTURE_VARIANT_ADD(greedy, attached_threads){ attach_new_threads, 0 };

/* Cleanses while root sends 60 bytes, one at a time. */
static int64_t cleanses_at_share(int share, void (*consume)(int, int))
{
	uid_t user = new_user();
	int64_t before, count;
	int pair[2];
	pid_t child;

	change_setting("cleanse_share", share);
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	before = status("cleanses");
	child = spawn(become(user); consume(pair[1], 61));
	for (int i = 0; i < 60; i++) {
		nap_ns(3 * MS);
		must(write(pair[0], "x", 1));
	}
	count = status("cleanses") - before;
	stop(child);
	return count;
}

/* At 1%, a second's savings buy ten cleanses of 1 ms, and each further one takes 100 ms. */
TEST_F(greedy, cannot_fill_the_core_with_cleanses)
{
	int64_t unlimited = cleanses_at_share(100, variant->consume);
	int64_t limited = cleanses_at_share(1, variant->consume);

	TH_LOG("%ld cleanses with no quota, %ld at 1%%", unlimited, limited);
	EXPECT_GE(unlimited, 50);
	EXPECT_LE(limited, 20 + variant->overdraft);
}

FIXTURE(scarce){};
FIXTURE_SETUP(scarce)
{
	change_setting("cleanse_pad_us", 1000);
	change_setting("cleanse_share", 1);
}
FIXTURE_TEARDOWN(scarce)
{
	change_setting("cleanse_pad_us", 0);
	change_setting("cleanse_share", 25);
}

static void keep_tainting(void)
{
	struct link link = attach();

	for (;; nap_ns(2 * MS)) {
		enter(&link, MS);
		leave(&link);
	}
}

/* A counter of time stands in for those of cache misses, which QEMU lacks. They start together. */
TEST_F(scarce, the_next_users_performance_counters_do_not_see_the_cleanse)
{
	struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(clock),
					 .config = PERF_COUNT_SW_TASK_CLOCK };
	int64_t cleanses, first, last;
	pid_t tainter;
	int counter;

	change_setting("cleanse_share", 100);
	tainter = spawn(become(new_user()); keep_tainting());
	counter = must(syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0));
	cleanses = status("cleanses");
	must(read(counter, &first, sizeof(first)));
	for (int i = 0; i < NAPS; i++)
		nap_ns(10 * MS);
	must(read(counter, &last, sizeof(last)));
	cleanses = status("cleanses") - cleanses;
	stop(tainter);
	TH_LOG("%ld cleanses; the counter ran %lld us for each", cleanses,
	       (last - first) / NAPS / US);
	EXPECT_GE(cleanses, NAPS);
	EXPECT_LT((last - first) / NAPS, MS / 4);
}

static int64_t time_requested_cleanses(struct link *link)
{
	int64_t start = now_ns();

	for (int i = 0; i < 20; i++) {
		if (link->control) {
			enter(link, SECOND);
			link->control->phase = FIXEDTIME_PHASE_PAD;
		}
		must(call_bare(link->fd, FIXEDTIME_IOC_CLEANSE));
	}
	return now_ns() - start;
}

/* Ten are paid for by savings, and the debt of the last is still owed. */
TEST_F(scarce, requested_cleanses_are_metered)
{
	struct link link;

	become(new_user());
	link = (struct link){ .fd = open_device() };
	EXPECT_GE(time_requested_cleanses(&link), 800 * MS);

	become(new_user());
	link = attach();
	EXPECT_GE(time_requested_cleanses(&link), 800 * MS);
	leave(&link);
	/* The wait extends a deadline, and is no blocking. */
	EXPECT_GE(link.counters->preempted_ns, 700 * MS);
	become(0);
}

TEST_HARNESS_MAIN
