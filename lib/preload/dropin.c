// SPDX-License-Identifier: MIT
/*
 * The drop-ins of earlier versions do not let every call of the pad through a unit's
 * seccomp filter. Such a service must fail as it starts and say why, and not die in silence
 * at its first protected call. Only the helper can see to that, since the units with the
 * tightest filters cannot run "fixedtime prestart".
 */
#include "tree.h"

#include <core/base/error.h>
#include <core/base/os.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* These two are as scripts/fixedtime/service/ writes them. */
#define DROPIN "/etc/systemd/system/%s.service.d/zz-fixedtime.conf"
#define OWN_FILTER "\nSystemCallFilter=clock_gettime "

/* The name of this process's service, within @text; or NULL. */
static const char *own_unit(char *text, size_t size)
{
	int fd = open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC);
	bool is_read = fd >= 0 && read(fd, text, size - 1) > 0;
	char *end = is_read ? strstr(text, ".service") : NULL;

	if (fd >= 0)
		close(fd);
	if (!end)
		return NULL;
	*end = '\0';
	return basename(text);
}

static bool is_outdated(const char *path)
{
	struct ft_file file;
	bool lacks_calls;

	ft_file_map(path, &file);
	lacks_calls = memmem(file.bytes, file.size, OWN_FILTER, strlen(OWN_FILTER)) &&
		      !memmem(file.bytes, file.size, " getrusage", strlen(" getrusage"));
	ft_file_unmap(&file);
	return lacks_calls;
}

bool ft_dropin_check(void)
{
	char text[2048] = "", path[PATH_MAX];
	const char *unit = getenv("INVOCATION_ID") ? own_unit(text, sizeof(text)) : NULL;
	struct rusage usage;

	if (!unit)
		return false;
	snprintf(path, sizeof(path), DROPIN, unit);
	if (!is_outdated(path))
		return !access(path, F_OK);
	/* No call tells what a filter allows, and one that it refuses may kill. So speak first. */
	ft_warn("%s.service has a drop-in of an earlier version, and stops here unless its SystemCallFilter= allows the new calls; run \"fixedtime enable --upgrade\"",
		unit);
	/* The first lookup soon tries the System V calls, but these two could wait for a login. */
	if (ft_syscall(SYS_getrusage, RUSAGE_THREAD, &usage) < 0 ||
	    ft_syscall(SYS_prctl, PR_GET_TIMERSLACK) < 0)
		_exit(FT_EXIT_REFUSED);
	return true;
}
