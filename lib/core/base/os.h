/* SPDX-License-Identifier: MIT */
/* Memory, small files and descriptors, straight from the kernel: a hook may be inside malloc. */
#ifndef FT_OS_H
#define FT_OS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/types.h>

/*
 * A system call that no other preload can replace, as libfaketime does even with
 * syscall(). It is no cancellation point, leaves errno alone, and returns -errno.
 */
static inline long ft_os_call(long number, long a, long b, long c, long d, long e)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
			 : "rcx", "r11", "memory");
	return number;
}

/* ft_syscall(SYS_name, up to five integers or pointers) */
#define ft_syscall(...) FT_SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define FT_SYSCALL_PADDED(number, a, b, c, d, e, ...) \
	ft_os_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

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

/* Takes over @number, and moves it past the numbers that the program may use, if it can. */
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
