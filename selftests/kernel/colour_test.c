// SPDX-License-Identifier: MIT
/* Colouring beside other processes, other domains and swap. Needs a disk to swap on. */
#include <sys/swap.h>

#include "colours.h"
#include "trace.h"

#define SWAP_DISK "/dev/vda"
#define SPAN (4 * MIB)

TEST(pages_that_cannot_move_count_as_outstanding_until_they_are_freed)
{
	int64_t held, outstanding, strays;
	char *memory;
	int holder;

	change_setting("reserve_colours", 0);
	memory = touch(SPAN);
	holder = hold_in_place(memory, SPAN);
	reserve_colours(4);
	strays = census_of(memory, SPAN).reserved;
	ASSERT_GT(strays, 0);
	held = status("colours.pages_held");
	outstanding = status("colours.pages_outstanding");
	EXPECT_GE(outstanding, strays);

	/* They are taken as they come free. */
	close(holder);
	for (char *page = memory; page < memory + SPAN; page += COLOURS * PAGE) {
		must(munmap(page, COLOURS * PAGE));
		nap_ns(5 * MS);
	}
	await_audit();
	TH_LOG("%ld pages stayed, and %ld were taken once free", strays,
	       status("colours.pages_held") - held);
	EXPECT_GT(status("colours.pages_held"), held + strays / 2);
}

/* The kernel waits for an RCU grace period in lru_cache_disable(). */
TEST(reserving_does_not_wait_once_for_each_pageblock)
{
	long pageblocks = read_field("/proc/meminfo", "MemTotal:") / 2048, waits;

	change_setting("reserve_colours", 0);
	ASSERT_EQ(0, write_text(TRACING "kprobe_events", "p:waits lru_cache_disable"));
	ASSERT_EQ(0, write_text(TRACING "events/kprobes/waits/enable", "1"));
	reserve_colours(4);
	waits = read_field(TRACING "kprobe_profile", "waits");
	stop_tracing("waits");
	TH_LOG("%ld waits for %ld pageblocks", waits, pageblocks);
	EXPECT_GT(waits, 0);
	EXPECT_LT(waits, pageblocks / 3);
}

static void report_region(volatile uint32_t *colours)
{
	*colours = census_of(map_region(8 * PAGE), 8 * PAGE).colours;
	raise(SIGSTOP);
}

/* Whether two processes, each placed by @place, get colours of their own. */
static bool colours_are_apart(void (*place)(int which))
{
	volatile uint32_t *colours = shared_memory(2 * sizeof(*colours));
	pid_t children[2];

	for (int i = 0; i < 2; i++)
		join(children[i] = spawn(open_pagemap(); place(i); report_region(&colours[i])));
	if (!colours[0] || !colours[1])
		errx(1, "a process got no colours");
	for (int i = 0; i < 2; i++)
		stop(children[i]);
	return !(colours[0] & colours[1]);
}

TEST(containers_that_root_made_get_their_own_colours)
{
	reserve_colours(2);
	EXPECT_TRUE(colours_are_apart(in_a_container));
}

TEST(services_of_one_user_share_colours_until_they_are_separated)
{
	reserve_colours(2);
	EXPECT_FALSE(colours_are_apart(in_a_service));
	change_setting("domain_cgroup_depth", 1);
	EXPECT_TRUE(colours_are_apart(in_a_service));
	change_setting("domain_cgroup_depth", 0);
}

static int pages_in_swap(char letter)
{
	int disk = must(open(SWAP_DISK, O_RDONLY | O_DIRECT)), count = 0;
	char *pages = shared_memory(MIB);

	while (must(read(disk, pages, MIB)) == MIB)
		for (char *page = pages; page < pages + MIB; page += PAGE)
			count += page[0] == letter && !memcmp(page, page + 1, PAGE - 1);
	return count;
}

/* A daemon's way: the parent prepares the memory and exits, and the child lives on. */
static void daemonise_under_pressure(volatile long *locked_kib)
{
	pid_t parent = getpid();

	join_cgroup("swapped");
	memset(touch(16 * PAGE), 'C', 16 * PAGE);
	memset(map_region(16 * PAGE), 'R', 16 * PAGE);
	if (must(fork()))
		_exit(0);
	while (getppid() == parent)
		nap_ns(MS);
	*locked_kib = read_field("/proc/self/status", "VmLck:");
	for (int round = 0; round < 4; round++) {
		/* Time for the module's rounds, which take back what the parent had. */
		nap_ns(500 * MS);
		write_text(CGROUPS "swapped/memory.reclaim", "4M");
		/* The program's own mistake must not expose the region either. */
		if (round == 1)
			must(munlockall());
	}
}

TEST(a_region_never_reaches_the_swap_disk)
{
	volatile long *locked_kib = shared_memory(sizeof(*locked_kib));
	int done[2];

	reserve_colours(4);
	ASSERT_EQ(0, system("/vm/bin/mkswap " SWAP_DISK " >/dev/null"));
	must(swapon(SWAP_DISK, 0));
	must(pipe(done));
	join(spawn(daemonise_under_pressure(locked_kib)));
	close(done[1]);
	must(read(done[0], &(char){ 0 }, 1));
	must(swapoff(SWAP_DISK));
	EXPECT_GT(pages_in_swap('C'), 0);
	EXPECT_EQ(0, pages_in_swap('R'));
	EXPECT_EQ(16 * PAGE / 1024, *locked_kib);
}

static bool copy_unseen_and_break(char *region)
{
	struct link link = attach();

	write_text(KPROBES, "0");
	*region = 1;
	write_text(KPROBES, "1");
	await_audit();
	return link.counters->broken;
}

TEST(the_audit_finds_a_page_of_a_region_off_colour)
{
	struct link link = attach();
	char *region;

	reserve_colours(4);
	region = map_region(PAGE);
	EXPECT_EQ(0, join(spawn(_exit(!copy_unseen_and_break(region)))));
	EXPECT_EQ(0, link.counters->broken);
}

static void keep_asking(int cpu)
{
	struct fixedtime_colour_query query = { .size = sizeof(query) };

	pin(cpu);
	become(new_user());
	for (int fd = open_device();;)
		call(fd, FIXEDTIME_IOC_COLOUR_QUERY, &query);
}

TEST(users_who_keep_asking_do_not_stop_the_audit)
{
	int64_t audits;
	pid_t askers[4];

	reserve_colours(4);
	map_region(status("colours.pages_held") * 3 / 4 * PAGE);
	for (int i = 0; i < ARRAY_SIZE(askers); i++)
		askers[i] = spawn(keep_asking(i % 2));
	nap_ns(300 * MS);
	audits = status("colours.audits");
	for (int i = 0; i < 100 && status("colours.audits") < audits + 3; i++)
		nap_ns(100 * MS);
	EXPECT_GE(status("colours.audits"), audits + 3);
	for (int i = 0; i < ARRAY_SIZE(askers); i++)
		stop(askers[i]);
}

TEST_HARNESS_MAIN
