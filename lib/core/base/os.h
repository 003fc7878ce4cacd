/* SPDX-License-Identifier: MIT */
/* Memory, small files and descriptors, straight from the kernel: a hook may be inside malloc. */
#ifndef FT_OS_H
#define FT_OS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Zeroed memory, MAP_PRIVATE or MAP_SHARED. NULL, with the error set, on failure. */
void *ft_os_map(size_t size, int sharing);

/* Reads the first line of a file in /proc or /sys, without its newline. */
bool ft_os_read_line(const char *path, char *text, size_t size);

/* A descriptor of ours, in a program that may close all descriptors and reuse their numbers. */
struct ft_fd {
	int number; /* 0 when there is none */
	dev_t device;
	ino_t inode;
};

/* Takes over @number, and moves it clear of those that programs expect to be free. */
void ft_fd_adopt(struct ft_fd *fd, int number);

/* Closes the descriptor only if it is still the same file. */
void ft_fd_close(struct ft_fd *fd);

/*
 * open(), read(), close() and getrandom() are cancellation points. A protected
 * function must not become one: its caller may hold a lock. Returns the old state.
 */
static inline int ft_os_defer_cancel(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void ft_os_allow_cancel(int state)
{
	pthread_setcancelstate(state, NULL);
}

#endif
