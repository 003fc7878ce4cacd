// SPDX-License-Identifier: MIT
/*
 * What lending costs the machine. Needs --icount. The tests are real-time on its
 * one CPU, so that the module's worker cannot tidy up behind them.
 */
#include <time.h>

#include "colours.h"

#define LIVE (4 * MIB)

static void churn_near_the_limit(void)
{
	int file = must(memfd_create("cache", 0));
	char limit[32];

	join_cgroup("churning");
	colour_process();
	must(mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
	snprintf(limit, sizeof(limit), "%zu",
		 read_number(CGROUPS "churning/memory.current") + LIVE + MIB);
	must(write_text(CGROUPS "churning/memory.max", limit));
	run_first(99);
	for (int round = 0; round < 2; round++)
		must(munmap(touch(LIVE), LIVE));
	/* Memory that is not coloured gets the room too. */
	must(fallocate(file, 0, 0, LIVE));
}

TEST(memory_that_was_freed_does_not_count_against_the_cgroup)
{
	reserve_colours(4);
	EXPECT_EQ(0, join(spawn(churn_near_the_limit())));
}

static int64_t cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* A whole fault is an upper bound on its part with preemption off. */
static int64_t longest_fault(volatile char *memory, size_t size, const struct link *link)
{
	int64_t longest = 0, last = cpu_time_ns();

	for (size_t at = 0; at < size && !link->counters->broken; at += PAGE) {
		int64_t start = last;

		memory[at] = 1;
		last = cpu_time_ns();
		longest = last - start > longest ? last - start : longest;
	}
	return longest;
}

TEST(no_fault_takes_a_millisecond_as_the_colours_run_out)
{
	size_t size = read_field("/proc/meminfo", "MemTotal:") * 1024 / 4;
	char *memory = must(mmap(NULL, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
	struct link link;
	int64_t longest;

	reserve_colours(4);
	link = colour_process();
	run_first(99);
	longest = longest_fault(memory, size, &link);
	TH_LOG("%ld pages lent; the longest fault took %lld us", status("colours.pages_lent"),
	       longest / US);
	EXPECT_EQ(1, link.counters->broken);
	EXPECT_LT(longest, debug_kernel() ? 5 * MS : MS);
}

/* In thousandths. A spinner that any other task preempts gets whatever is left of the one CPU. */
static int64_t share_of_others(void)
{
	int64_t start, ran;

	must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }));
	start = now_ns();
	ran = cpu_time_ns();
	spin_ns(SECOND);
	return 1000 - 1000 * (cpu_time_ns() - ran) / (now_ns() - start);
}

TEST(pages_that_are_only_lent_cost_the_rounds_next_to_nothing)
{
	int64_t few, many;

	reserve_colours(4);
	map_region(2 * MIB);
	await_audit();
	few = share_of_others();
	map_region(16 * MIB);
	many = share_of_others();
	TH_LOG("the worker takes %ld and %ld thousandths of the CPU", few, many);
	EXPECT_LT(many, few + 8);
}

TEST_HARNESS_MAIN
