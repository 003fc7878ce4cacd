// SPDX-License-Identifier: MIT
/* Through the real library, intervals end when the formula says. Needs --icount. */
#include <sys/param.h>
#include <time.h>

#include "harness.h"

/* Between two ticks at any HZ, when counted from one. */
#define BUDGET (10500 * US)
#define PENALTY (500 * US)
#define REFILL (300 * US)
#define RIVAL_RUN (2 * MS)

/* How far works of different lengths may end apart: a few turns of a spin. */
#define SPREAD (1 * US)

/* How far all may end from the formula, as the library rounds its clock's rate up. */
#define TOLERANCE (BUDGET / 500)

static const int64_t lengths[] = { 0, 1 * MS, 2 * MS, 3 * MS, 5 * MS, 7 * MS };

static const volatile struct fixedtime_counters *counters;
static const volatile struct fixedtime_control *control;
static struct fixed_time_interval *interval;

/* What an undisturbed call takes beyond its budget. */
static int64_t overhead;

/* The interval has blocked, so outside events must no longer move its deadline. */
static bool unextended;

struct sample {
	int64_t took, interrupts, preemptions, preempted_ns, blocks, faults;
};

/* The library owns the attachment, so look through its mappings. */
static void find_pages(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long address, offset;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, FIXEDTIME_DEVICE) ||
		    sscanf(line, "%lx-%*x %*s %lx", &address, &offset) != 2)
			continue;
		if (offset == FIXEDTIME_MMAP_COUNTERS)
			counters = (void *)address;
		else
			control = (void *)address;
	}
	fclose(maps);
}

static void await_tick(void)
{
	struct timespec before, now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &before);
	do {
		spin_ns(20 * US);
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	} while (now.tv_nsec == before.tv_nsec);
}

static void compute(int64_t ns)
{
	spin_ns(ns);
}

/* The clock starts before the begin, whose time varies and counts towards the budget. */
static struct sample measure(void (*work)(int64_t), int64_t length)
{
	struct fixedtime_counters before, after;
	int64_t start, end;

	await_tick();
	start = now_ns();
	if (fixed_time_begin(interval))
		errx(1, "%s", fixed_time_error());
	before = *counters;
	work(length);
	fixed_time_end(interval);
	end = now_ns();
	after = *counters;
	return (struct sample){ end - start - overhead,
				after.interrupts - before.interrupts,
				after.preemptions - before.preemptions,
				after.preempted_ns - before.preempted_ns,
				after.blocks - before.blocks,
				after.faults - before.faults };
}

static void do_nothing(void *unused)
{
}

static void prepare(enum fixed_time_wait wait)
{
	struct fixed_time_options options = { .budget_ns = 200 * US, .wait = wait };
	int64_t least = INT64_MAX;

	interval = make_interval("brief", options);
	fixed_time_call(interval, do_nothing, NULL);
	find_pages();
	must(mlockall(MCL_CURRENT));
	run_first(60);
	for (int i = 0; i < 3; i++) {
		int64_t took = measure(compute, 0).took;

		least = MIN(least, took);
	}
	overhead = least - 200 * US;

	options.budget_ns = BUDGET;
	options.penalty_ns = PENALTY;
	options.refill_ns = REFILL;
	interval = make_interval("measured", options);
	/* The first begin is slow, which could bring its deadline onto a tick. */
	fixed_time_call(interval, do_nothing, NULL);
}

static int64_t formula_of(struct sample sample)
{
	int64_t budget = control->budget_ns; /* with the time for a sweep of the TLB */

	if (unextended)
		return budget;
	return budget + sample.interrupts * PENALTY + sample.preempted_ns +
	       sample.preemptions * REFILL;
}

/*
 * An interrupt that lands after the deadline, on the way out, earns nothing yet
 * shows in the counters here. That is rare, so it is excused once, and an error
 * of one in each count still fails.
 */
static bool is_excused(int64_t error)
{
	static bool used;

	if (used || error >= -TOLERANCE || error <= -PENALTY - TOLERANCE)
		return false;
	used = true;
	return true;
}

/* Every length of work must end on the formula. Sums the samples for the caller's controls. */
static struct sample check_lengths(struct __test_metadata *_metadata, void (*work)(int64_t))
{
	struct sample sum = { 0 };
	int64_t least = INT64_MAX, most = INT64_MIN, first = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct sample sample = measure(work, lengths[i]);
		int64_t formula = formula_of(sample), error = sample.took - formula;

		first = first ?: formula;
		if (!is_excused(error)) {
			/* The rounding grows with the wait, which any stray preemption lengthens. */
			error = error * first / formula;
			least = MIN(least, error);
			most = MAX(most, error);
		}
		sum.interrupts += sample.interrupts;
		sum.preemptions += sample.preemptions;
		sum.preempted_ns += sample.preempted_ns;
		sum.blocks += sample.blocks;
		sum.faults += sample.faults;
	}
	TH_LOG("%ld interrupts, %ld preemptions, %ld blocks: %ld to %ld ns off the formula",
	       sum.interrupts, sum.preemptions, sum.blocks, least, most);
	EXPECT_LE(most - least, SPREAD);
	EXPECT_LE(MAX(most, -least), TOLERANCE);
	return sum;
}

TEST(interrupts_extend_the_deadline_whatever_the_work)
{
	prepare(FIXED_TIME_WAIT_SPIN);
	EXPECT_GE(check_lengths(_metadata, compute).interrupts, ARRAY_SIZE(lengths));
}

static int rival_pipe[2];

/* For each byte: sleeps into the interval, and then takes the CPU from it. */
static pid_t start_rival(int64_t delay)
{
	char byte;

	must(pipe(rival_pipe));
	return spawn(run_first(70); become(new_user()); while (read(rival_pipe[0], &byte, 1) == 1) {
		nap_ns(delay);
		spin_ns(RIVAL_RUN);
	});
}

static void compute_with_rival(int64_t ns)
{
	must(write(rival_pipe[1], "x", 1));
	spin_ns(ns);
}

/* The rival comes during the longer works, and during the pad of the shorter ones. */
TEST(preemption_extends_the_deadline_whatever_the_work)
{
	struct sample sum;
	pid_t rival;

	prepare(FIXED_TIME_WAIT_SPIN);
	rival = start_rival(2500 * US);
	nap_ns(50 * MS);
	sum = check_lengths(_metadata, compute_with_rival);
	stop(rival);
	EXPECT_GE(sum.preemptions, 2 * ARRAY_SIZE(lengths));
	EXPECT_GE(sum.preempted_ns, RIVAL_RUN * ARRAY_SIZE(lengths));
}

static void make_system_calls(int64_t ns)
{
	for (int64_t end = now_ns() + ns; now_ns() < end;) {
		getppid();
		sched_yield();
	}
}

TEST(system_calls_do_not_move_the_deadline)
{
	struct sample sum;

	prepare(FIXED_TIME_WAIT_SPIN);
	sum = check_lengths(_metadata, make_system_calls);
	/* Ticks alone: the thousands of calls added nothing to the counts either. */
	EXPECT_LE(sum.interrupts, 30 * ARRAY_SIZE(lengths));
	EXPECT_LE(sum.preemptions, ARRAY_SIZE(lengths));
}

static void fault_and_block(int64_t ns)
{
	volatile char *page = mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*page = 1;
	nap_ns(ns + 100 * US);
}

/* Every length blocks, so the first call already gets nothing for its interrupts. */
TEST(faults_and_blocking_are_charged_to_the_budget)
{
	struct sample sum;

	prepare(FIXED_TIME_WAIT_SPIN);
	unextended = true;
	sum = check_lengths(_metadata, fault_and_block);
	EXPECT_GE(sum.faults, ARRAY_SIZE(lengths));
	EXPECT_GE(sum.blocks, ARRAY_SIZE(lengths));
	EXPECT_GE(sum.interrupts, ARRAY_SIZE(lengths));

	TH_LOG("nor does a later call that only computes");
	EXPECT_GE(check_lengths(_metadata, compute).interrupts, ARRAY_SIZE(lengths));
}

TEST(only_the_ladder_moves_a_sleeping_interval)
{
	int64_t undisturbed, doubled;
	pid_t rival;

	prepare(FIXED_TIME_WAIT_SLEEP);
	undisturbed = measure(compute, 0).took;
	EXPECT_LE(labs(undisturbed - (int64_t)control->budget_ns), TOLERANCE);
	rival = start_rival(500 * US);
	nap_ns(50 * MS);
	for (size_t i = 1; i < ARRAY_SIZE(lengths); i++) {
		struct sample sample = measure(compute_with_rival, lengths[i]);

		EXPECT_GE(sample.preemptions, 1);
		EXPECT_GE(sample.interrupts, 1);
		EXPECT_LE(labs(sample.took - undisturbed), SPREAD);
	}
	stop(rival);
	/* The pad's own time is the same on each rung, so the second step is twice the first. */
	doubled = measure(compute, BUDGET + MS).took;
	EXPECT_LE(labs(doubled - undisturbed - BUDGET), TOLERANCE);
	EXPECT_LE(labs(measure(compute, 2 * BUDGET + MS).took - doubled -
		       2 * (doubled - undisturbed)),
		  SPREAD);
}

TEST_HARNESS_MAIN
