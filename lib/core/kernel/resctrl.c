// SPDX-License-Identifier: MIT
/* Joins the user's group in resctrl. The kernel's resctrl.rst describes its files. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/os.h"
#include "resctrl.h"

struct path {
	char text[64];
};

static struct path group_file(const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "/sys/fs/resctrl/fixedtime-%u/%s", geteuid(), name);
	return path;
}

bool ft_resctrl_exists(void)
{
	char mode[32];

	return ft_os_read_line(group_file("mode").text, mode, sizeof(mode));
}

static int write_tasks(const char *text)
{
	struct path tasks = group_file("tasks");
	char mode[32];
	long fd, written;

	/* In this mode alone does the kernel keep every other group out of the ways. */
	if (!ft_os_read_line(group_file("mode").text, mode, sizeof(mode)) ||
	    strcmp(mode, "exclusive") != 0)
		return ft_fail(
			ENOTSUP,
			"this user has no ways of the L3 to itself; run \"fixedtime doctor --partition %u\"",
			geteuid());
	written = fd = ft_syscall(SYS_openat, AT_FDCWD, tasks.text, O_WRONLY | O_CLOEXEC);
	if (fd >= 0) {
		written = text ? ft_syscall(SYS_write, fd, text, strlen(text)) : 0;
		ft_syscall(SYS_close, fd);
	}
	if (written < 0)
		return ft_fail(
			ENOTSUP,
			"%s cannot be written: %s; make it this user's, and in a unit set ReadWritePaths=/sys/fs/resctrl",
			tasks.text, ft_strerror((int)-written));
	return 0;
}

int ft_resctrl_check(void)
{
	return write_tasks(NULL);
}

/* Zero stands for the thread that writes. */
int ft_resctrl_join(void)
{
	return write_tasks("0\n");
}
