// SPDX-License-Identifier: MIT
/* Any allocation or user copy may fail. Needs the debug kernel. */
#include <sys/syscall.h>

#include "harness.h"

static void allow_faults(void)
{
	if (!debug_kernel())
		errx(1, "this needs scripts/vm --kernel debug");
	write_text("/sys/kernel/debug/failslab/verbose", "0");
	write_text("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");
	write_text("/sys/kernel/debug/fail_page_alloc/verbose", "0");
	write_text("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N");
	write_text("/sys/kernel/debug/fail_page_alloc/min-order", "0");
	write_text("/sys/kernel/debug/fail_usercopy/verbose", "0");
}

/*
 * Runs @operation with its first allocation or user copy failing, then with
 * the next, until none is left. If @sparse, the steps grow.
 * Returns how many runs it noticed.
 */
static int fail_each(bool (*operation)(void), void (*undo)(void), bool sparse)
{
	int fd = must(open("/proc/thread-self/fail-nth", O_RDWR)), noticed = 0;
	char text[16];

	allow_faults();
	for (int nth = 1;; nth += sparse ? 1 + nth / 5 : 1) {
		bool succeeded;

		must(pwrite(fd, text, sprintf(text, "%d", nth), 0));
		succeeded = operation();
		memset(text, 0, sizeof(text));
		while (pread(fd, text, sizeof(text) - 1, 0) < 0)
			text[0] = '1'; /* the fault fell on this read, past the operation */
		while (pwrite(fd, "0", 1, 0) < 0)
			;
		undo();
		noticed += !succeeded;
		if (succeeded && atoi(text) > 1)
			return noticed;
	}
}

static struct link held = { .fd = -1 };

static bool use_the_device(void)
{
	struct fixedtime_exclusive exclusive = { .size = sizeof(exclusive) };
	struct fixedtime_info answer = { .size = sizeof(answer) };
	uint8_t bytes[64];
	struct fixedtime_random draw = { sizeof(draw), 0, (uintptr_t)bytes, sizeof(bytes) };
	int fd = held.fd = open(FIXEDTIME_DEVICE, O_RDWR);

	return fd >= 0 && !call(fd, FIXEDTIME_IOC_INFO, &answer) &&
	       !call_bare(fd, FIXEDTIME_IOC_ATTACH) &&
	       (held.counters = map_page(fd, FIXEDTIME_MMAP_COUNTERS, PROT_READ)) != MAP_FAILED &&
	       !call(fd, FIXEDTIME_IOC_RANDOM, &draw) &&
	       !call(fd, FIXEDTIME_IOC_EXCLUSIVE, &exclusive);
}

static void close_the_device(void)
{
	if (held.counters)
		munmap((void *)held.counters, PAGE);
	close(held.fd);
	held = (struct link){ .fd = -1 };
}

TEST(the_device_survives_each_failed_allocation)
{
	int noticed;

	pin(1);
	noticed = fail_each(use_the_device, close_the_device, false);
	TH_LOG("%d failures noticed", noticed);
	EXPECT_GE(noticed, 10);
	EXPECT_EQ(0, status("descriptors"));
	EXPECT_EQ(0, status("exclusive_threads"));
}

static struct ft_admin *admin;

static void ignore_entry(const struct ft_admin_entry *entry, void *data)
{
}

static bool ask_for_status(void)
{
	return !ft_admin_status(admin, ignore_entry, NULL);
}

static void reconnect(void)
{
	ft_admin_close(admin);
	admin = connect_admin();
}

TEST(netlink_survives_each_failed_allocation)
{
	admin = connect_admin();
	EXPECT_GE(fail_each(ask_for_status, reconnect, false), 2);
}

static int module_file;

static bool load(void)
{
	return !syscall(SYS_finit_module, module_file, "", 0);
}

static void unload(void)
{
	unload_module();
}

FIXTURE(unloaded){};

FIXTURE_SETUP(unloaded)
{
	module_file = must(open(getenv("FIXEDTIME_MODULE"), O_RDONLY));
	ASSERT_EQ(0, unload_module());
}

FIXTURE_TEARDOWN(unloaded)
{
	EXPECT_EQ(0, load_module(""));
}

TEST_F_TIMEOUT(unloaded, loading_survives_failed_allocations, 3600)
{
	int noticed = fail_each(load, unload, true);

	TH_LOG("%d loads failed", noticed);
	EXPECT_GE(noticed, 10);
}

TEST_HARNESS_MAIN
