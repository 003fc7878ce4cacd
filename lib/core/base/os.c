// SPDX-License-Identifier: MIT
/* Memory, small files and descriptors, straight from the kernel. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "os.h"

/* Above the standard streams, socket activation's range, and a shell's redirections. */
#define FIRST_FD 200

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

void ft_fd_adopt(struct ft_fd *fd, int number)
{
	int moved = fcntl(number, F_DUPFD_CLOEXEC, FIRST_FD);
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
