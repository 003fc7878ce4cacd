// SPDX-License-Identifier: MIT
/* Makes pages, and says where they lie. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pages.h"

#define PRESENT (1ULL << 63)
#define FRAME_MASK ((1ULL << 55) - 1)
#define BATCH 512

static int pagemap = -1;

void open_pagemap(void)
{
	pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	if (pagemap < 0)
		err(1, "pagemap");
}

static void read_frames(uintptr_t address, uint64_t *frames, size_t count)
{
	size_t size = count * sizeof(*frames);

	if (pagemap < 0)
		open_pagemap();
	if (pread(pagemap, frames, size, (off_t)(address / PAGE * sizeof(*frames))) !=
	    (ssize_t)size)
		err(1, "pagemap");
	for (size_t i = 0; i < count; i++) {
		if (frames[i] & PRESENT && !(frames[i] & FRAME_MASK))
			errx(1, "frame numbers are hidden from this user");
		frames[i] = frames[i] & PRESENT ? frames[i] & FRAME_MASK : 0;
	}
}

uint64_t frame_of(const void *address)
{
	uint64_t frame;

	read_frames((uintptr_t)address, &frame, 1);
	return frame;
}

static void count_range(struct census *census, uintptr_t start, uintptr_t end)
{
	for (; start < end; start += BATCH * PAGE) {
		size_t count = (end - start) / PAGE < BATCH ? (end - start) / PAGE : BATCH;
		uint64_t frames[BATCH];

		read_frames(start, frames, count);
		for (size_t i = 0; i < count; i++) {
			uint32_t colour = frames[i] ? 1U << frames[i] % COLOURS : 0;

			census->pages += !!colour;
			census->reserved += !!(colour & RESERVED);
			census->colours |= colour;
		}
	}
}

struct census census_of(const void *start, size_t size)
{
	struct census census = { 0 };

	count_range(&census, (uintptr_t)start, (uintptr_t)start + size);
	return census;
}

struct census census_of_private(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	struct census census = { 0 };
	char line[512], *at;

	if (!maps)
		err(1, "maps");
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &at, 16), end = strtoul(at + 1, &at, 16);

		/* The kernel's clock data is one page for everyone, though marked private. */
		if (at[4] == 'p' && !strstr(line, "[vvar") && !strstr(line, "[vsyscall]"))
			count_range(&census, start, end);
	}
	fclose(maps);
	return census;
}

char *touch(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	for (size_t at = 0; at < size; at += PAGE)
		memory[at] = 1;
	return memory;
}

int hold_in_place(void *memory, size_t size)
{
	int ends[2];

	if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, size) < 0 ||
	    vmsplice(ends[1], &(struct iovec){ memory, size }, 1, 0) != (ssize_t)size)
		err(1, "vmsplice");
	close(ends[1]);
	return ends[0];
}

void write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		err(1, "%s", path);
	close(fd);
}

size_t read_figure(const char *path, const char *key)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[8192] = "", *field;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		err(1, "%s", path);
	close(fd);
	field = strstr(text, key);
	if (!field)
		errx(1, "%s has no %s", path, key);
	return strtoul(field + strlen(key), NULL, 10);
}
