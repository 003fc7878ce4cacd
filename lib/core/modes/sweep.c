// SPDX-License-Identifier: MIT
/* Displaces this core's data caches by reading a buffer that is larger than they are. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/error.h"
#include "sweep.h"
#include "core/base/x86.h"

/* Replacement is not exactly LRU, and the buffer's pages cover the L2's sets unevenly. */
#define OVERSIZE 3
#define LARGEST_KNOWN_L2 (4 << 20)
/* Larger than any L1 data cache, and smaller than any L2. */
#define BLOCK (128 << 10)

/* Twice the largest, which is 64 KiB. */
#define UNKNOWN_L1_SWEEP (128 << 10)

static char *buffer, *l1_buffer;
static size_t size, l1_size;

static char *map_distinct_pages(size_t bytes)
{
	char *pages = ft_os_map(bytes, MAP_PRIVATE);

	/* Pages that were never written, or that are equal, could all be one page. */
	for (size_t offset = 0; pages && offset < bytes; offset += FIXEDTIME_PAGE_SIZE)
		*(size_t *)(pages + offset) = offset + 1;
	return pages;
}

int ft_sweep_init(void)
{
	long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE), l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);

	if (buffer)
		return 0;
	size = OVERSIZE * (size_t)(l1 > 0 && l2 > 0 ? l1 + l2 : LARGEST_KNOWN_L2);
	size += -size % BLOCK;
	buffer = map_distinct_pages(size);
	return buffer ? 0 : -ENOMEM;
}

int ft_sweep_l1_init(void)
{
	long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE);

	l1_size = l1 > 0 ? 2 * (size_t)l1 : UNKNOWN_L1_SWEEP;
	l1_buffer = map_distinct_pages(l1_size);
	return l1_buffer ? 0 : -ENOMEM;
}

void ft_sweep_l1(void)
{
	ft_x86_load(l1_buffer, l1_size);
	ft_x86_load(l1_buffer, l1_size);
}

/* Some L2s let a stream pass and keep the lines that were reused, so reuse ours. */
static void read_buffer(void)
{
	for (const char *block = buffer; block < buffer + size; block += BLOCK) {
		ft_x86_load(block, BLOCK);
		ft_x86_load(block, BLOCK);
	}
}

bool ft_sweep(struct ft_link *link)
{
	int saved_errno = errno;
	bool cleansed = link->page->counters && !ft_link_request(link, FIXEDTIME_IOC_CLEANSE);

	if (!cleansed)
		read_buffer();
	errno = saved_errno;
	return cleansed || !link->page->counters;
}
