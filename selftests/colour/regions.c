// SPDX-License-Identifier: MIT
/* Coloured regions: on colour, locked, zeroed, and private. */
#include <fcntl.h>
#include <fixedtime_colour_abi.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "checks.h"

#define POOL_TOO_SMALL ((size_t)1 << 30)

static char *region(size_t size)
{
	void *memory;

	expect(!fixed_time_colour_alloc(size, &memory), fixed_time_error(), __FILE__, __LINE__);
	return memory;
}

static bool is_coloured(const void *memory, size_t size)
{
	return census_of(memory, size).reserved == size / PAGE;
}

TEST(a_region_is_coloured_and_locked_and_the_rest_is_not)
{
	char *memory = region(MIB);

	EXPECT(is_coloured(memory, MIB) && census_of(memory, MIB).colours == RESERVED);
	memset(memory, 1, MIB);
	write_file("/proc/sys/vm/compact_memory", "1");
	EXPECT(is_coloured(memory, MIB) && !is_coloured(touch(MIB), MIB));
	EXPECT(read_figure("/proc/self/status", "VmLck:") == MIB / 1024);
	EXPECT(!fixed_time_colour_free(memory, MIB) && !fixed_time_colour_free(NULL, 1));
	EXPECT(read_figure("/proc/self/status", "VmLck:") == 0);
}

TEST(a_reused_page_is_zeroed)
{
	uint64_t frames[MIB / PAGE];
	char *memory = region(MIB);
	size_t reused = 0;

	memset(memory, 0xa5, MIB);
	for (size_t i = 0; i < MIB / PAGE; i++)
		frames[i] = frame_of(memory + i * PAGE);
	EXPECT(!fixed_time_colour_free(memory, MIB));
	memory = region(MIB);
	for (size_t at = 0; at < MIB; at++)
		EXPECT(!memory[at]);
	for (size_t at = 0; at < MIB; at += PAGE)
		reused += !!memmem(frames, sizeof(frames), &(uint64_t){ frame_of(memory + at) }, 8);
	EXPECT(reused > 0);
}

TEST(a_child_gets_its_own_coloured_copy)
{
	char *memory = region(4 * PAGE);
	pid_t child;

	memory[0] = 1;
	child = fork_with_pagemap();
	EXPECT(memory[0] == 1);
	memset(memory, child ? 2 : 3, 4 * PAGE);
	EXPECT(is_coloured(memory, 4 * PAGE));
	if (!child)
		_exit(0);
	expect_success_of(child);
	EXPECT(memory[0] == 2);
}

TEST(a_region_that_cannot_be_had_is_explained)
{
	void *memory;

	EXPECT_ERROR(fixed_time_colour_alloc(0, &memory), EINVAL, "size is 0");
	EXPECT_ERROR(fixed_time_colour_alloc(POOL_TOO_SMALL, &memory), ENOMEM, "too few free");
	EXPECT_ERROR(fixed_time_colour_alloc(SIZE_MAX, &memory), ENOMEM, "too few free");
	EXPECT_ERROR(fixed_time_colour_free(region(1) + 1, 1), EINVAL, "give what");
}

TEST(a_region_counts_against_the_lock_limit)
{
	void *memory;

	become(ALICE);
	EXPECT(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ PAGE, PAGE }));
	EXPECT(is_coloured(region(PAGE), PAGE));
	EXPECT_ERROR(fixed_time_colour_alloc(PAGE, &memory), ENOMEM, "RLIMIT_MEMLOCK");
}

TEST(the_ioctls_refuse_bad_requests)
{
	struct fixedtime_colour_region request = { .size = sizeof(request) };
	struct fixedtime_colour_remap remap = { .size = sizeof(remap) };
	int fd = open(FIXEDTIME_DEVICE, O_RDWR);

	EXPECT(ioctl(fd, FIXEDTIME_IOC_COLOUR_REGION, &request) && errno == EINVAL);
	request.length = PAGE;
	request.flags = 1;
	EXPECT(ioctl(fd, FIXEDTIME_IOC_COLOUR_REGION, &request) && errno == EINVAL);
	EXPECT(ioctl(fd, FIXEDTIME_IOC_COLOUR_QUERY, NULL) && errno == EFAULT);
	EXPECT(ioctl(fd, FIXEDTIME_IOC_COLOUR_REMAP, &remap) && errno == ENXIO);
}
