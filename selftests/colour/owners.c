// SPDX-License-Identifier: MIT
/* Colours have one owner, their pages are charged and come back, and failures close. */
#include <fcntl.h>
#include <fixedtime_colour_abi.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "checks.h"

#define CGROUPS "/sys/fs/cgroup/"
#define KPROBES "/sys/kernel/debug/kprobes/enabled"

/* Asking also makes the module take back what is dead. */
static size_t free_pages(void)
{
	struct fixedtime_colour_query query = { .size = sizeof(query) };
	int fd = open(FIXEDTIME_DEVICE, O_RDWR);

	EXPECT(!ioctl(fd, FIXEDTIME_IOC_COLOUR_QUERY, &query) && !close(fd));
	return query.free_pages;
}

/* Starts a coloured process of @user, which waits to be killed; gives its colours. */
static pid_t start_as(unsigned int user, uint32_t *colours)
{
	int ends[2];
	pid_t child;

	EXPECT(!pipe(ends));
	child = fork();
	if (!child) {
		become(user);
		EXPECT_CALL();
		*colours = census_of_private().colours;
		EXPECT(write(ends[1], colours, sizeof(*colours)) > 0);
		pause();
	}
	EXPECT(!close(ends[1]) && read(ends[0], colours, sizeof(*colours)) > 0);
	return child;
}

static void stop(pid_t child)
{
	EXPECT(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
}

/* These tests run with colours_per_user=2. */
TEST(users_get_separate_colours_until_none_is_left)
{
	uint32_t first, again, second;
	pid_t alice = start_as(ALICE, &first), alice_again = start_as(ALICE, &again);
	pid_t bob = start_as(BOB, &second);
	void *memory;

	EXPECT(__builtin_popcount(first) == 2 && again == first && second == (RESERVED ^ first));
	EXPECT_ERROR(call_exclusive(), ENOTSUP, "belongs to another user");
	EXPECT_ERROR(fixed_time_colour_alloc(1, &memory), ENOTSUP, "belongs to another user");
	stop(alice);
	EXPECT_ERROR(call_exclusive(), ENOTSUP, "belongs to another user");
	stop(alice_again);
	EXPECT_CALL();
	EXPECT(census_of_private().colours == first);
	stop(bob);
}

TEST(a_child_that_becomes_another_user_moves_to_that_users_colours)
{
	uint32_t theirs, ours;

	EXPECT_CALL();
	ours = census_of_private().colours;
	stop(start_as(ALICE, &theirs));
	EXPECT(theirs == (RESERVED ^ ours) && census_of_private().colours == ours);
}

TEST(pages_are_charged_to_the_cgroup_and_come_back_on_exit)
{
	const char *usage = CGROUPS "coloured/memory.stat";
	size_t before = free_pages();
	pid_t child;

	write_file(CGROUPS "cgroup.subtree_control", "+memory");
	EXPECT(!mkdir(CGROUPS "coloured", 0755));
	child = fork();
	if (!child) {
		void *memory;

		write_file(CGROUPS "coloured/cgroup.procs", "0");
		EXPECT(!fixed_time_colour_alloc(4 * MIB, &memory));
		EXPECT(read_figure(CGROUPS "coloured/memory.current", "") >= 4 * MIB);
		EXPECT_CALL();
		touch(4 * MIB);
		EXPECT(read_figure(CGROUPS "coloured/memory.current", "") >= 8 * MIB);
		_exit(free_pages() > before - 8 * MIB / PAGE);
	}
	expect_success_of(child);
	/* A page can be lost to the system as it comes back; the watch then has to find it. */
	EXPECT(free_pages() >= before - 16);
	EXPECT(read_figure(usage, "\nunevictable ") < 4 * MIB && !rmdir(CGROUPS "coloured"));
}

TEST(freed_pages_are_lent_again)
{
	size_t pool = free_pages() * PAGE;

	EXPECT_CALL();
	for (size_t used = 0; used < 2 * pool; used += 4 * MIB)
		EXPECT(!munmap(touch(4 * MIB), 4 * MIB));
	EXPECT_CALL();
	EXPECT(all_coloured());
}

TEST(an_empty_pool_fails_the_next_call)
{
	size_t size;

	EXPECT_CALL();
	size = free_pages() * PAGE + MIB;
	EXPECT(!munmap(touch(size), size));
	EXPECT_ERROR(call_exclusive(), EIO, "can no longer protect");
}

TEST(a_process_too_large_for_its_colours_is_refused_unharmed)
{
	size_t size = free_pages() * PAGE + MIB;
	char *memory = touch(size);

	EXPECT_ERROR(call_exclusive(), ENOTSUP, "too few free pages");
	for (size_t at = 0; at < size; at += PAGE)
		EXPECT(memory[at] == 1);
	EXPECT(!munmap(memory, size));
	EXPECT_CALL();
	EXPECT(all_coloured());
}

TEST(a_region_that_cannot_be_copied_stops_the_writer)
{
	size_t size = free_pages() * PAGE * 2 / 3 & ~(PAGE - 1);
	void *memory;
	pid_t child;
	int status;

	EXPECT(!fixed_time_colour_alloc(size, &memory));
	child = fork();
	if (!child) {
		for (size_t at = 0; at < size; at += PAGE)
			((volatile char *)memory)[at] = 1;
		_exit(0);
	}
	EXPECT(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGBUS);
}

TEST(disarmed_probes_fail_the_next_call)
{
	EXPECT_CALL();
	write_file(KPROBES, "0");
	sleep(1);
	write_file(KPROBES, "1");
	EXPECT_ERROR(call_exclusive(), EIO, "can no longer protect");
}
