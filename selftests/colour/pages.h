/* SPDX-License-Identifier: MIT */
/* Where a test's pages lie, by /proc/self/pagemap. The guest has 32 colours, and 4 reserved. */
#ifndef PAGES_H
#define PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef PAGE
#define PAGE ((size_t)4096)
#endif
#define MIB ((size_t)1 << 20)
#define COLOURS 32
#define RESERVED 0xfU /* a set of colours has one bit for each */
#define ALICE 1000
#define BOB 1001

struct census {
	size_t pages, reserved;
	uint32_t colours;
};

/* Only root may read frame numbers, so call this again after fork() and before setuid(). */
void open_pagemap(void);

/* 0 if the page is absent. */
uint64_t frame_of(const void *address);

/* Of the pages that are present: in a range, and in every private mapping. */
struct census census_of(const void *start, size_t size);
struct census census_of_private(void);

/* Anonymous memory with every page written. */
char *touch(size_t size);

/* References from a pipe keep the pages where they are, until the returned end is closed. */
int hold_in_place(void *memory, size_t size);

void write_file(const char *path, const char *text);

/* The number after @key in a file such as /proc/meminfo. */
size_t read_figure(const char *path, const char *key);

#endif
