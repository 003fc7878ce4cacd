// SPDX-License-Identifier: MIT
/* Colouring and the rest of the machine. Each test begins and ends with no colour reserved. */
#include <fcntl.h>

#include "admin/admin.h"
#include "checks.h"

#define POOL "/proc/sys/vm/nr_hugepages"

/* Sets reserve_colours; the command itself takes too long to start under emulation. */
static int reserve(unsigned int count)
{
	struct ft_admin *admin;
	int error;

	EXPECT(!ft_admin_open(&admin));
	error = ft_admin_set(admin, "reserve_colours", count);
	ft_admin_close(admin);
	return error;
}

static size_t meminfo(const char *key)
{
	return read_figure("/proc/meminfo", key) * 1024;
}

/* Free pages on the lists of each CPU are not in MemFree; compaction drains those. */
static size_t available(void)
{
	write_file("/proc/sys/vm/compact_memory", "1");
	write_file("/proc/sys/vm/stat_refresh", "1");
	return meminfo("MemAvailable:");
}

TEST(an_ordinary_process_that_fills_memory_ends_with_no_reserved_page)
{
	struct census early, transient, settled;
	char *first = touch(8 * MIB);
	int file = memfd_create("filled", 0);
	size_t size;
	char *shared;

	early = census_of(first, 8 * MIB);
	EXPECT(early.reserved > 0 && !reserve(4));
	size = available() * 85 / 100 & ~(PAGE - 1);
	EXPECT(!ftruncate(file, (off_t)(size / 4)));
	shared = mmap(NULL, size / 4 & ~(PAGE - 1), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_POPULATE, file, 0);
	touch(size / 4 * 3);
	transient = census_of_private();
	sleep(1);
	settled = census_of_private();
	printf("filled %zu MiB: %zu reserved pages at once, %zu after a second\n", size / MIB,
	       transient.reserved, settled.reserved);
	EXPECT(settled.pages >= size / 4 * 3 / PAGE && settled.reserved == 0);
	EXPECT(shared != MAP_FAILED && census_of(shared, size / 4 & ~(PAGE - 1)).reserved == 0);
	for (size_t at = 0; at < 8 * MIB; at += PAGE)
		EXPECT(first[at] == 1);
	EXPECT(!reserve(0));
}

TEST(reserving_under_pressure_kills_nothing_and_releasing_gives_all_back)
{
	size_t share = meminfo("MemTotal:") / 8, before = available(), size, during;
	char *ballast;

	/* Room for the colours, and little more. */
	size = (before - share * 3 / 2) & ~(PAGE - 1);
	ballast = touch(size);
	before = available();
	EXPECT(!reserve(4));
	during = available();
	EXPECT(!reserve(0));
	printf("available: %zu MiB, %zu reserved, %zu released\n", before / MIB, during / MIB,
	       available() / MIB);
	EXPECT(during < before - share * 3 / 4 && available() > before - share / 8);

	/* No room: it refuses, and keeps nothing. */
	touch(share & ~(PAGE - 1));
	before = available();
	EXPECT(reserve(4) == -ENOMEM && available() > before - share / 8);
	EXPECT(read_figure("/proc/vmstat", "oom_kill ") == 0 && ballast[size - PAGE] == 1);
}

TEST(exclusive_is_refused_with_no_colours_or_with_a_huge_page_pool)
{
	pid_t child;

	EXPECT_ERROR(call_exclusive(), ENOTSUP, "fixedtime colours reserve");
	write_file(POOL, "2");
	EXPECT(!reserve(4) && read_figure(POOL, "") == 2);
	EXPECT_ERROR(call_exclusive(), ENOTSUP, "huge-page pool");
	write_file(POOL, "0");
	child = fork();
	if (!child) {
		EXPECT_CALL();
		EXPECT(reserve(0) == -EBUSY && reserve(2) == -EBUSY && reserve(17) == -ERANGE);
		_exit(0);
	}
	expect_success_of(child);
	EXPECT(!reserve(0));
}
