// SPDX-License-Identifier: MIT
/* A module that the library cannot use. This program's open() and ioctl() stand in for it. */
#undef _FORTIFY_SOURCE
#include <fixedtime_abi.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "calls.h"

static struct fixedtime_info offered;
static int open_error;

int open(const char *path, int flags, ...)
{
	bool device = !strcmp(path, FIXEDTIME_DEVICE);

	if (device && open_error) {
		errno = open_error;
		return -1;
	}
	return (int)syscall(SYS_openat, AT_FDCWD, device ? "/dev/null" : path, flags, 0);
}

int ioctl(int fd, unsigned long request, ...)
{
	struct fixedtime_info *info;
	va_list arguments;

	EXPECT(fd > 2 && request == FIXEDTIME_IOC_INFO);
	if (!offered.size) {
		errno = ENOTTY;
		return -1;
	}
	va_start(arguments, request);
	info = va_arg(arguments, struct fixedtime_info *);
	va_end(arguments);
	*info = offered;
	return 0;
}

static void expect_padding_or_an_error(const char *words)
{
	struct fixed_time_options options = { .size = sizeof(options),
					      .budget_ns = MS,
					      .require = FIXED_TIME_LEVEL_ISOLATION };
	struct fixed_time_interval *interval = CREATE("any", .budget_ns = MS);

	EXPECT(timed_call(interval, 0) >= MS && stats(interval).level == FIXED_TIME_LEVEL_PADDING);
	EXPECT(fixed_time_create("strict", &options, &interval) == -ENOTSUP);
	EXPECT(strstr(fixed_time_error(), words) != NULL);
}

TEST(a_module_of_a_newer_abi_is_not_used)
{
	offered = (struct fixedtime_info){ .size = 1,
					   .abi_version = FIXEDTIME_ABI_VERSION + 1,
					   .features = -1 };
	expect_padding_or_an_error("another ABI");
}

TEST(a_module_of_an_older_abi_is_not_used)
{
	expect_padding_or_an_error("another ABI");
}

TEST(a_module_that_cannot_cleanse_is_not_isolation)
{
	offered = (struct fixedtime_info){ .size = 1,
					   .abi_version = FIXEDTIME_ABI_VERSION,
					   .features = FIXEDTIME_FEATURE_COUNTERS };
	expect_padding_or_an_error("lacks a hook point");
}

TEST(a_denied_device_is_named)
{
	open_error = EACCES;
	expect_padding_or_an_error("join the group");
}
