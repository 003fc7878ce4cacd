// SPDX-License-Identifier: MIT
/* Ways around colouring's probes. Needs two NUMA nodes, and a block of memory that is offline. */
#include <glob.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <sys/syscall.h>

#include "colours.h"
#include "trace.h"

#define BALANCING "/sys/kernel/debug/sched/numa_balancing/"
#define SPARE_FRAME (4096 * MIB / PAGE)
#define ALLOCATIONS TRACING "events/kmem/mm_page_alloc/"

static void map_the_zero_page(void)
{
	char *page = must(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct uffdio_range range = { (uintptr_t)page, PAGE };
	int fd = must(syscall(SYS_userfaultfd, 0));

	must(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	must(ioctl(
		fd, UFFDIO_REGISTER,
		&(struct uffdio_register){ .range = range, .mode = UFFDIO_REGISTER_MODE_MISSING }));
	must(ioctl(fd, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){ .range = range }));
}

static bool stray_and_break(void)
{
	struct link link = colour_process();

	map_the_zero_page();
	await_audit();
	if (!link.counters->broken)
		return false;
	/* So is a thread that attaches later. */
	detach(&link);
	return attach().counters->broken;
}

TEST(a_page_that_no_probe_saw_fails_its_own_process_alone)
{
	int64_t failures = status("colours.failures");
	struct link link;

	reserve_colours(4);
	link = colour_process();
	EXPECT_EQ(0, join(spawn(_exit(!stray_and_break()))));
	EXPECT_EQ(0, link.counters->broken);
	EXPECT_EQ(failures + 1, status("colours.failures"));
}

/* The balancer marks the pages that lie on another node than the task's. */
static void await_numa_scans(int count)
{
	const char *scans = "mm->numa_scan_seq                            :";

	for (long until = read_field("/proc/self/sched", scans) + count;
	     read_field("/proc/self/sched", scans) < until;)
		spin_ns(10 * MS);
}

static bool moves_off(uint32_t colours, const char *memory)
{
	open_pagemap();
	become(new_user());
	colour_process();
	return !(census_of(memory, MIB).colours & colours);
}

TEST(numa_hints_do_not_make_a_parent_and_its_worker_share_colours)
{
	uint32_t colours;
	char *memory;

	reserve_colours(2);
	ASSERT_EQ(1, read_number("/proc/sys/kernel/numa_balancing"));
	ASSERT_EQ(0, write_text(BALANCING "scan_delay_ms", "0"));
	ASSERT_EQ(0, write_text(BALANCING "scan_period_min_ms", "10"));
	ASSERT_EQ(0, write_text(BALANCING "scan_period_max_ms", "10"));
	for (int cpu = 0; cpu < 2; cpu++)
		EXPECT_EQ(0, join(spawn({
				  pin(cpu);
				  open_pagemap();
				  colour_process();
				  memory = touch(MIB);
				  colours = census_of(memory, MIB).colours;
				  await_numa_scans(2);
				  _exit(join(spawn(_exit(!moves_off(colours, memory)))) ||
					census_of(memory, MIB).colours != colours);
			  })));
	write_text("/proc/sys/kernel/numa_balancing", "0");
}

static int pages_on(int node, char *memory)
{
	int count = 0, found;

	for (char *page = memory; page < memory + MIB; page += PAGE) {
		must(syscall(SYS_get_mempolicy, &found, NULL, 0, page, MPOL_F_NODE | MPOL_F_ADDR));
		count += found == node;
	}
	return count;
}

static void set_policy(int mode, unsigned long nodes)
{
	must(syscall(SYS_set_mempolicy, mode, &nodes, 8 * sizeof(nodes)));
}

TEST(coloured_pages_lie_on_the_nodes_that_the_policy_names)
{
	char *earlier[2];

	reserve_colours(4);
	for (int node = 0; node < 2; node++) {
		set_policy(MPOL_BIND, 1 << node);
		EXPECT_EQ(MIB / PAGE, pages_on(node, map_region(MIB)));
		earlier[node] = touch(MIB);
	}
	set_policy(MPOL_INTERLEAVE, 3);
	colour_process();
	EXPECT_EQ(MIB / PAGE / 2, pages_on(0, touch(MIB)));
	for (int node = 0; node < 2; node++)
		EXPECT_EQ(MIB / PAGE, pages_on(node, earlier[node]));
}

TEST(a_full_node_is_left_only_if_the_policy_allows_it)
{
	struct fixedtime_colour_region most = { .size = sizeof(most) };

	reserve_colours(4);
	/* Either node has more than the pages that this leaves. */
	most.length = status("colours.pages_held") * PAGE - MIB / 2;
	set_policy(MPOL_BIND, 1);
	EXPECT_EQ(-ENOSPC, call(open_device(), FIXEDTIME_IOC_COLOUR_REGION, &most));
	set_policy(MPOL_PREFERRED, 1);
	EXPECT_EQ(0, call(open_device(), FIXEDTIME_IOC_COLOUR_REGION, &most));
}

/* Each figure takes a request of its own, and the module may gather pages between two. */
static int64_t pages_known(void)
{
	int64_t held, others;

	do {
		held = status("colours.pages_held");
		others = status("colours.pages_outstanding") + status("colours.pages_lent");
	} while (held != status("colours.pages_held"));
	return held + others;
}

/* The file that brings it online. It lies above 4 GiB. */
static const char *spare_memory(void)
{
	glob_t blocks;

	if (glob("/sys/devices/system/memory/memory[3-9][0-9]/state", 0, NULL, &blocks))
		errx(1, "the guest has no spare memory");
	return blocks.gl_pathv[0];
}

/* Outstanding pages of the older memory may be free, and anyone can get those. */
static int reserved_pages_of_spare_memory(const char *memory, size_t size)
{
	int spare = 0, reserved = 0;

	for (const char *page = memory; page < memory + size; page += PAGE) {
		uint64_t frame = frame_of(page);

		spare += frame >= SPARE_FRAME;
		reserved += frame >= SPARE_FRAME && RESERVED & 1U << frame % COLOURS;
	}
	if (!spare)
		errx(1, "no page came from the spare memory");
	return reserved;
}

TEST(memory_that_is_added_later_is_gathered_and_counted)
{
	long before = read_field("/proc/meminfo", "MemTotal:"), share;
	int64_t known, held;
	const char *added = spare_memory();

	reserve_colours(4);
	known = pages_known();
	held = status("colours.pages_held");
	ASSERT_EQ(0, write_text(added, "online_movable"));
	share = (read_field("/proc/meminfo", "MemTotal:") - before) * 1024 / PAGE / 8;
	ASSERT_GT(share, 0);
	EXPECT_EQ(known + share, pages_known());
	EXPECT_GT(status("colours.pages_held"), held + share * 9 / 10);
	/* The spare memory belongs to the first node, as its CPU does. */
	pin(0);
	EXPECT_EQ(0, reserved_pages_of_spare_memory(touch(8 * MIB), 8 * MIB));
	alarm(30);
	EXPECT_EQ(-EBUSY, write_text(added, "offline"));
}

/* The allocator has lists for three types, 0 to 2. */
TEST(reserving_beside_a_movable_zone_asks_only_for_lists_that_exist)
{
	change_setting("reserve_colours", 0);
	/* This fails if it is online already. */
	write_text(spare_memory(), "online_movable");
	ASSERT_EQ(0, write_text(ALLOCATIONS "filter", "migratetype > 2"));
	ASSERT_EQ(0, write_text(ALLOCATIONS "enable", "1"));
	reserve_colours(4);
	ASSERT_EQ(0, write_text(ALLOCATIONS "enable", "0"));
	EXPECT_EQ(0, read_field(TRACING "trace", "entries-written: "));
}

TEST_HARNESS_MAIN
