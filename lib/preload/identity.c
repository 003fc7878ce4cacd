// SPDX-License-Identifier: MIT
/*
 * The process's own IDs. They come from /proc where there is one, since a seccomp
 * filter that was written for the documented system calls may kill on getuid().
 */
#include "tree.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pid_t ft_identity_pid(void)
{
	char text[16] = "";

	return readlink("/proc/self", text, sizeof(text) - 1) > 0 ? (pid_t)strtol(text, NULL, 10)
								  : getpid();
}

static bool read_pair(const char *text, const char *label, id_t *real, id_t *effective)
{
	char *at = strstr(text, label);

	if (!at)
		return false;
	*real = (id_t)strtoul(at + strlen(label), &at, 10);
	*effective = (id_t)strtoul(at, NULL, 10);
	return true;
}

struct ft_identity ft_identity_read(void)
{
	int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	struct ft_identity ids;
	char text[512] = "";
	bool is_read = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;

	if (fd >= 0)
		close(fd);
	if (is_read && read_pair(text, "\nUid:", &ids.uid, &ids.euid) &&
	    read_pair(text, "\nGid:", &ids.gid, &ids.egid))
		return ids;
	return (struct ft_identity){ getuid(), geteuid(), getgid(), getegid() };
}
