// SPDX-License-Identifier: MIT
/* Each counter, against what the kernel itself counts. Needs two CPUs and the rig. */
#include <ctype.h>
#include <glob.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "harness.h"

/* Parts of other rows, rows that are not interrupts, and those that a CPU sends itself. */
#define NOT_COUNTED "TLB PMI MCP RTR IWI"

struct interrupts {
	long devices, timer, calls, others, nmis;
};

/* CPU 1's column. */
static struct interrupts read_interrupts(void)
{
	FILE *file = fopen("/proc/interrupts", "r");
	struct interrupts sum = { 0 };
	char line[256], label[8];
	long count;

	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, " %7[^:]: %*d %ld", label, &count) != 2)
			continue;
		if (isdigit(label[0]))
			sum.devices += count;
		else if (!strcmp(label, "LOC"))
			sum.timer += count;
		else if (!strcmp(label, "CAL"))
			sum.calls += count;
		else if (!strcmp(label, "NMI"))
			sum.nmis += count;
		else if (!strstr(NOT_COUNTED, label))
			sum.others += count;
	}
	fclose(file);
	return sum;
}

static long total(struct interrupts sum)
{
	return sum.devices + sum.timer + sum.calls + sum.others;
}

static void steer_devices(const char *mask)
{
	glob_t paths;

	glob("/proc/irq/*/smp_affinity", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		write_text(paths.gl_pathv[i], mask);
}

/* A barrier sends CPU 1 an IPI, and a request to the host's files a device interrupt. */
static void *disturb(void *unused)
{
	struct statfs answer;

	pin(0);
	must(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
	for (;;) {
		must(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
		must(statfs("/usr", &answer));
		nap_ns(MS);
	}
	return NULL;
}

/*
 * Reading the file takes interrupts too, so the counter brackets it on both
 * sides. While the thread is off its CPU the two rightly part, so such a
 * window proves only that the module counts no more than there were.
 */
TEST(interrupts_agree_with_proc_interrupts)
{
	/* PREEMPT_RT handles devices in threads, which wait for this one. */
	bool threaded = !access("/sys/kernel/realtime", F_OK);
	struct interrupts seen = { 0 };
	struct link link = attach();
	long inner = 0, outer = 0;
	pthread_t thread;

	pthread_create(&thread, NULL, disturb, NULL);
	steer_devices("2");
	pin(1);
	run_first(99);
	for (int windows = 0; windows < 10;) {
		struct fixedtime_counters first = *link.counters, second, third, last;
		struct interrupts before = read_interrupts(), after;

		second = *link.counters;
		spin_ns(20 * MS);
		third = *link.counters;
		after = read_interrupts();
		last = *link.counters;
		nap_ns(5 * MS);

		ASSERT_LE(third.interrupts - second.interrupts, total(after) - total(before));
		if (last.preemptions + last.blocks != first.preemptions + first.blocks)
			continue;
		ASSERT_GE(last.interrupts - first.interrupts, total(after) - total(before));
		inner += third.interrupts - second.interrupts;
		outer += last.interrupts - first.interrupts;
		seen.devices += after.devices - before.devices;
		seen.timer += after.timer - before.timer;
		seen.calls += after.calls - before.calls;
		seen.others += after.others - before.others;
		windows += after.timer > before.timer &&
			   (threaded ||
			    (after.calls > before.calls && after.devices > before.devices));
	}
	steer_devices("3");
	TH_LOG("module %ld to %ld; /proc/interrupts %ld (%ld timer, %ld call, %ld device)", inner,
	       outer, total(seen), seen.timer, seen.calls, seen.devices);
}

TEST(nmis_agree_with_proc_interrupts)
{
	struct link link = attach();
	long before;

	pin(1);
	before = read_interrupts().nmis;
	for (int i = 0; i < 25; i++)
		ASSERT_EQ(0, write_text(RIG "nmi", "1"));
	EXPECT_EQ(25, link.counters->nmis);
	EXPECT_EQ(25, read_interrupts().nmis - before);
}

/* The debug kernel has no Hyper-V. The rig runs each handler far more often than ticks come. */
TEST(the_interrupts_of_hyper_v_count)
{
	const char *handlers[] = { "__sysvec_hyperv_stimer0", "__sysvec_hyperv_callback" };
	struct link link = attach();

	for (int i = 0; i < ARRAY_SIZE(handlers) && !debug_kernel(); i++) {
		uint64_t before = link.counters->interrupts;

		ASSERT_EQ(0, write_text(RIG "vector", handlers[i]));
		EXPECT_GE(link.counters->interrupts - before, 1000);
	}
}

TEST(each_fault_counts)
{
	volatile char *pages = must(
		mmap(NULL, 100 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct link link = attach();
	uint64_t before;

	madvise((void *)pages, 100 * PAGE, MADV_NOHUGEPAGE);
	before = link.counters->faults;
	for (int i = 0; i < 100; i++)
		pages[i * PAGE] = 1;
	EXPECT_EQ(100, link.counters->faults - before);
}

TEST(each_move_is_a_migration)
{
	struct link link;

	pin(0);
	link = attach();
	for (int i = 1; i <= 6; i++)
		pin(i % 2);
	EXPECT_EQ(6, link.counters->migrations);
}

TEST(switches_agree_with_getrusage)
{
	struct fixedtime_counters first, last;
	struct rusage before, after;
	struct link link = attach();
	pid_t rival;

	pin(1);
	rival = spawn(spin_ns(30 * SECOND));
	do {
		first = *link.counters;
		getrusage(RUSAGE_THREAD, &before);
	} while (first.sequence != link.counters->sequence);
	for (int i = 0; i < 10; i++)
		nap_ns(20 * MS);
	while (link.counters->preemptions < first.preemptions + 10)
		;
	do {
		last = *link.counters;
		getrusage(RUSAGE_THREAD, &after);
	} while (last.sequence != link.counters->sequence);
	stop(rival);

	EXPECT_GT(last.blocks, first.blocks);
	EXPECT_EQ(after.ru_nvcsw - before.ru_nvcsw, last.blocks - first.blocks);
	EXPECT_EQ(after.ru_nivcsw - before.ru_nivcsw, last.preemptions - first.preemptions);
	EXPECT_GT(last.preempted_ns, first.preempted_ns);
}

TEST(a_yield_is_a_block_and_not_a_preemption)
{
	struct link link;
	pid_t rival;

	pin(1);
	run_first(99);
	rival = spawn(for (;;) sched_yield());
	link = attach();
	for (int i = 0; i < 100; i++)
		sched_yield();
	/* The scheduler's own threads may still cut in. */
	EXPECT_GE(link.counters->blocks, 95);
	EXPECT_LE(link.counters->preemptions, 5);
	stop(rival);
}

TEST_HARNESS_MAIN
