// SPDX-License-Identifier: MIT
/*
 * Appends its user's ID to the file NOTES as it is relocated, which is before any
 * constructor, and so even in a dry run.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#ifndef NOTES
#define NOTES "notes"
#endif

static long raw(long number, long first, long second, long third)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third)
			 : "rcx", "r11", "memory");
	return number;
}

static int nothing(void)
{
	return 0;
}

static int (*resolve(void))(void)
{
	long user = raw(SYS_geteuid, 0, 0, 0);

	raw(SYS_write, raw(SYS_open, (long)NOTES, O_WRONLY | O_APPEND, 0), (long)&user,
	    sizeof(user));
	return nothing;
}

static int noted(void) __attribute__((ifunc("resolve")));

int check(volatile int *value)
{
	return *value * *value + *value + noted();
}

int main(void)
{
	return noted();
}
