// SPDX-License-Identifier: MIT
/* Any allocation or user copy may fail. Needs the debug kernel. */
#include <limits.h>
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

/* Runs @operation with its @nth allocation or user copy failing. Returns how many it fell short. */
static int fail_nth(int nth, bool (*operation)(void), bool *succeeded)
{
	int fd = must(open("/proc/thread-self/fail-nth", O_RDWR));
	char text[16];

	must(pwrite(fd, text, sprintf(text, "%d", nth), 0));
	*succeeded = operation();
	memset(text, 0, sizeof(text));
	while (pread(fd, text, sizeof(text) - 1, 0) < 0)
		text[0] = '1'; /* the fault fell on this read, past the operation */
	while (pwrite(fd, "0", 1, 0) < 0)
		;
	close(fd);
	return atoi(text);
}

/* Fails one in every @step from the @first, until none is left. Returns how many it noticed. */
static int fail_each(bool (*operation)(void), void (*undo)(void), int first, int step)
{
	int noticed = 0;

	allow_faults();
	for (int nth = first;; nth += step) {
		bool succeeded;
		int left = fail_nth(nth, operation, &succeeded);

		undo();
		noticed += !succeeded;
		if (succeeded && left > 1)
			return noticed;
	}
}

static int count_allocations(bool (*operation)(void))
{
	bool succeeded;

	allow_faults();
	return INT_MAX - fail_nth(INT_MAX, operation, &succeeded);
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
	noticed = fail_each(use_the_device, close_the_device, 1, 1);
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
	EXPECT_GE(fail_each(ask_for_status, reconnect, 1, 1), 2);
}

static int module_file;

static bool load(void)
{
	return !syscall(SYS_finit_module, module_file, "", 0);
}

/* The loader reads the parameters last. */
static bool load_up_to_the_parameters(void)
{
	return !syscall(SYS_finit_module, module_file, "max_descriptors=none", 0);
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
	/* The kernel logs some failed allocations, which scripts/vm would take for reports. */
	write_text("/dev/kmsg", "<4>vm: failures are expected\n");
}

FIXTURE_TEARDOWN(unloaded)
{
	write_text("/dev/kmsg", "<4>vm: ready\n");
	EXPECT_EQ(0, load_module(""));
}

TEST_F_TIMEOUT(unloaded, loading_survives_failed_allocations, 3600)
{
	/* The loader itself warns if it cannot record a module's static keys, so start past that. */
	int first = count_allocations(load_up_to_the_parameters) + 20;
	int last = count_allocations(load), noticed;

	unload();
	noticed = fail_each(load, unload, first, 1 + (last - first) / 80);
	TH_LOG("%d loads failed, at allocations %d to %d", noticed, first, last);
	EXPECT_GE(noticed, 10);
}

TEST_HARNESS_MAIN
