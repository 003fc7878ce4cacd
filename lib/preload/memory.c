// SPDX-License-Identifier: MIT
/* The helper's own memory. The program's allocator may not have started, or may count leaks. */
#include "target.h"

#include <string.h>
#include <sys/mman.h>

#define CHUNK (64UL << 10)
#define ALIGNMENT 16

void *ft_allocate(size_t size)
{
	static char *next;
	static size_t left;

	size += -size % ALIGNMENT;
	if (size > left) {
		left = size + CHUNK;
		next = mmap(NULL, left, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (next == MAP_FAILED)
			ft_refuse("out of memory while placing hooks");
	}
	left -= size;
	next += size;
	return next - size;
}

char *ft_copy(const char *text, size_t length)
{
	return memcpy(ft_allocate(length + 1), text, length);
}

char *ft_join(const char *first, const char *second, const char *third)
{
	char *text = ft_allocate(strlen(first) + strlen(second) + strlen(third) + 1);

	stpcpy(stpcpy(stpcpy(text, first), second), third);
	return text;
}

const char *ft_absolute(const char *path, const char *folder)
{
	return path[0] == '/' || !folder[0] ? path : ft_join(folder, "/", path);
}
