// SPDX-License-Identifier: MIT
/* A crash, a stop or an exit inside an interval shows only at the deadline. Needs --icount. */
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "harness.h"

#define BUDGET (10 * MS)

/* The way from the hold to the parent's wake-up, on the slowest kernel. */
#define EXIT_PATH (debug_kernel() ? 60 * MS : 3 * MS)

static void segfault(void)
{
	volatile int *volatile nowhere = NULL;

	*nowhere = 0;
}

static void raise_abort(void)
{
	kill(getpid(), SIGABRT);
}

static void raise_kill(void)
{
	kill(getpid(), SIGKILL);
}

static void raise_stop(void)
{
	kill(getpid(), SIGSTOP);
}

/* Harmless, but for the tracer. */
static void raise_traced(void)
{
	ptrace(PTRACE_TRACEME, 0, 0, 0);
	kill(getpid(), SIGWINCH);
}

static void exit_process(void)
{
	syscall(SYS_exit_group, 0);
}

static void exit_thread(void)
{
	syscall(SYS_exit, 0);
}

struct crash {
	void (*how)(void);
	int64_t work_ns;
	uint64_t budget_ns; /* 0: outside any interval */
	uint32_t clock;
	uint64_t start; /* a lie, if set */
	uid_t user;
};

static void work_and_crash(const struct crash *crash, volatile int64_t *start)
{
	struct link link = attach();

	link.control->clock = crash->clock;
	/* Fault in all that runs from here on. */
	syscall(SYS_getpid);
	kill(getpid(), 0);
	ptrace(PTRACE_PEEKUSER, 0, 0, 0);
	spin_ns(1);
	*start = now_ns();
	if (crash->budget_ns)
		enter(&link, crash->budget_ns);
	if (crash->start)
		link.control->start = crash->start;
	spin_ns(crash->work_ns);
	crash->how();
}

/* From the start of the work until the parent hears of its end. */
static int64_t time_crash(struct crash crash)
{
	volatile int64_t *start = shared_memory(sizeof(*start));
	uid_t user = crash.user ?: new_user();
	int64_t took;
	pid_t child;
	int outcome;

	run_first(99);
	child = spawn(become(user); work_and_crash(&crash, start));
	outcome = join(child);
	took = now_ns() - *start;
	if (WIFSTOPPED(outcome))
		stop(child);
	munmap((void *)start, sizeof(*start));
	return took;
}

FIXTURE(ending){};
FIXTURE_SETUP(ending)
{
}
FIXTURE_TEARDOWN(ending)
{
}
FIXTURE_VARIANT(ending)
{
	void (*how)(void);
	uint32_t clock;
};
FIXTURE_VARIANT_ADD(ending, segfault){ segfault, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, segfault_on_the_monotonic_clock){ segfault, FIXEDTIME_CLOCK_MONOTONIC };
FIXTURE_VARIANT_ADD(ending, abort){ raise_abort, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, kill){ raise_kill, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, stop){ raise_stop, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, ptrace_stop){ raise_traced, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, process_exit){ exit_process, FIXEDTIME_CLOCK_TSC };
FIXTURE_VARIANT_ADD(ending, thread_exit){ exit_thread, FIXEDTIME_CLOCK_TSC };

/* The least of three: timers and deferred frees land in the exit path now and then. */
static int64_t fastest_crash(struct crash crash)
{
	int64_t least = INT64_MAX;

	for (int i = 0; i < 3; i++) {
		int64_t took = time_crash(crash);

		least = took < least ? took : least;
	}
	return least;
}

TEST_F(ending, does_not_tell_how_long_the_work_ran)
{
	struct crash early = { .how = variant->how, .clock = variant->clock }, late = early;
	int64_t bare_gap, first, second, noise = EXIT_PATH / 20;

	late.work_ns = 6 * MS;
	bare_gap = fastest_crash(late) - fastest_crash(early);
	early.budget_ns = late.budget_ns = BUDGET;
	first = fastest_crash(early);
	second = fastest_crash(late);

	TH_LOG("gap of %ld ns outside an interval, %ld ns inside", bare_gap, second - first);
	EXPECT_GT(bare_gap, 6 * MS - noise);
	EXPECT_LT(labs(second - first), noise);
	EXPECT_GE(first, BUDGET);
	EXPECT_LT(first, BUDGET + EXIT_PATH);
}

TEST(a_late_crash_waits_for_the_next_rung)
{
	int64_t took = time_crash((struct crash){ .how = segfault, 11 * MS, 5 * MS });

	EXPECT_GE(took, 20 * MS);
	EXPECT_LT(took, 20 * MS + EXIT_PATH);
}

static void ignore(int signal)
{
}

TEST(a_handled_signal_is_not_held)
{
	int64_t holds = status("holds");
	struct link link = attach();

	signal(SIGUSR1, ignore);
	enter(&link, 500 * MS);
	raise(SIGUSR1);
	leave(&link);
	EXPECT_EQ(holds, status("holds"));
}

TEST(the_library_is_held_too)
{
	struct fixed_time_options options = { .budget_ns = 300 * MS };
	int64_t start = now_ns();

	ASSERT_EQ(SIGSEGV, WTERMSIG(join(spawn(fixed_time_begin(make_interval("crash", options));
					       segfault()))));
	EXPECT_GE(now_ns() - start, 300 * MS);
}

TEST(a_budget_over_the_cap_is_held_to_the_cap_and_reported)
{
	struct listener listener = listen_for_events();
	struct event event;
	int64_t took = time_crash((struct crash){ .how = segfault, 0, 5 * SECOND });

	EXPECT_GE(took, SECOND);
	EXPECT_LT(took, SECOND + EXIT_PATH);
	ASSERT_TRUE(next_event(&listener, 1000, &event));
	EXPECT_STREQ("unheld", event.kind);
}

TEST(no_lie_spins_past_the_cap)
{
	const uint64_t extremes[] = { 1, INT64_MAX, UINT64_MAX };

	for (int start = 0; start < 3; start++)
		for (int budget = 0; budget < 3; budget++)
			EXPECT_LT(time_crash((struct crash){ exit_process, 0, extremes[budget],
							     budget % 2, extremes[start], 0 }),
				  20 * MS + EXIT_PATH);
}

/* A second's savings and a tenth of the time that passes buy six holds of 20 ms, or a few more. */
TEST(one_user_cannot_hold_a_core_with_exits)
{
	struct crash crash = { .how = exit_process, .budget_ns = 20 * MS, .user = new_user() };
	int64_t holds = status("holds"), unheld = status("unheld"), start = now_ns(), allowed;

	for (int i = 0; i < 20; i++)
		time_crash(crash);
	allowed = (SECOND + now_ns() - start) / (190 * MS) + 1;
	holds = status("holds") - holds;
	EXPECT_GE(holds, 5);
	EXPECT_LE(holds, allowed);
	EXPECT_EQ(20, holds + status("unheld") - unheld);

	crash.user = new_user();
	EXPECT_GE(time_crash(crash), 20 * MS);
}

TEST(without_task_work_a_signal_is_held_by_spinning)
{
	ASSERT_EQ(0, unload_module());
	ASSERT_EQ(0, load_module("without=task_work_add"));
	EXPECT_EQ(20 * MS, info().signal_hold_cap_ns);
	EXPECT_GE(time_crash((struct crash){ .how = segfault, MS, 20 * MS }), 20 * MS);
	EXPECT_EQ(1, status("holds"));
	ASSERT_EQ(0, unload_module());
	ASSERT_EQ(0, load_module(""));
}

TEST_HARNESS_MAIN
