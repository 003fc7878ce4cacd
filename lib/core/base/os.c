// SPDX-License-Identifier: MIT
/* Memory, small files and descriptors, straight from the kernel. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "os.h"

/* The kernel's table of descriptors grows to the highest number, and each fork copies it. */
#define HIGHEST_FIRST_FD 4096

void *ft_os_map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	ft_error_set("cannot map %zu bytes: %s", size,
		     errno == EAGAIN ? "the locked-memory limit is reached; raise RLIMIT_MEMLOCK"
				     : ft_strerror(errno));
	return NULL;
}

bool ft_os_read_line(const char *path, char *text, size_t size)
{
	int cancel_state = ft_os_defer_cancel(), fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = -1;

	if (fd >= 0) {
		length = read(fd, text, size - 1);
		close(fd);
	}
	ft_os_allow_cancel(cancel_state);
	if (length < 0)
		return false;
	text[length] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return true;
}

/*
 * No program can open or redirect a number past its soft limit. Another thread
 * could see that limit raised, or pass it to a child, so only a lone thread raises it.
 */
static int duplicate_out_of_reach(int number)
{
	struct rlimit limit = { 0 }, raised;
	int moved = -1;

	getrlimit(RLIMIT_NOFILE, &limit);
	raised = (struct rlimit){ limit.rlim_max, limit.rlim_max };
	if (limit.rlim_cur > HIGHEST_FIRST_FD) {
		moved = fcntl(number, F_DUPFD_CLOEXEC, HIGHEST_FIRST_FD);
	} else if (limit.rlim_cur < limit.rlim_max && __libc_single_threaded &&
		   !setrlimit(RLIMIT_NOFILE, &raised)) {
		moved = fcntl(number, F_DUPFD_CLOEXEC, (int)limit.rlim_cur);
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	for (rlim_t room = 16; moved < 0 && room + STDERR_FILENO < limit.rlim_cur; room *= 2)
		moved = fcntl(number, F_DUPFD_CLOEXEC, (int)(limit.rlim_cur - room));
	return moved;
}

void ft_fd_adopt(struct ft_fd *fd, int number)
{
	int moved = duplicate_out_of_reach(number);
	struct stat status = { 0 };

	if (moved < 0)
		moved = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (moved >= 0) {
		close(number);
		number = moved;
	}
	fstat(number, &status);
	*fd = (struct ft_fd){ number, status.st_dev, status.st_ino };
}

void ft_fd_close(struct ft_fd *fd)
{
	struct stat status;

	if (fd->number && !fstat(fd->number, &status) && status.st_dev == fd->device &&
	    status.st_ino == fd->inode)
		close(fd->number);
	fd->number = 0;
}
