// SPDX-License-Identifier: MIT
/*
 * Displaces the instruction TLB, by running a few bytes in each of many pages. AMD's is
 * separate from the data TLB at both levels, and keeps other processes' entries across a switch.
 *
 * A few pages of a memfd are mapped over and over, so they take little memory and cache.
 * No mapping is made executable afterwards, which MemoryDenyWriteExecute would refuse.
 */
#include <errno.h>
#include <string.h>
#include <sweep/sweep.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/os.h"
#include "sweep.h"

/* An odd number, since a Zen gives one entry to four pages that are aligned in both addresses. */
#define FILE_BYTES (31UL * FT_SWEEP_PAGE)

/* endbr64; dec %edi; jnz to the next page; ret */
static const char hop[] = "\xf3\x0f\x1e\xfa\xff\xcf\x0f\x85\xf4\x0f\x00\x00\xc3";

static void (*_Atomic run_pages)(unsigned int count);
static unsigned int page_count;

static bool fill(int fd)
{
	char *pages;

	if (ftruncate(fd, FILE_BYTES))
		return false;
	pages = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pages == MAP_FAILED)
		return false;
	for (size_t offset = 0; offset < FILE_BYTES; offset += FT_SWEEP_PAGE)
		memcpy(pages + offset, hop, sizeof(hop));
	munmap(pages, FILE_BYTES);
	return true;
}

static void *map_repeatedly(int fd, size_t bytes)
{
	char *code = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, 0);

	if (code == MAP_FAILED)
		return NULL;
	for (size_t offset = 0; offset < bytes; offset += FILE_BYTES) {
		if (mmap(code + offset, FILE_BYTES, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED,
			 fd, 0) == MAP_FAILED) {
			munmap(code, bytes);
			return NULL;
		}
	}
	return code;
}

int ft_sweep_itlb_init(unsigned int pages)
{
	struct rlimit file_size;
	int fd, error;

	/* Past the limit, ftruncate() would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur < FILE_BYTES)
		return -EFBIG;
	fd = memfd_create("fixedtime-sweep", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	page_count = pages;
	if (fill(fd))
		run_pages = map_repeatedly(fd, roundup((size_t)pages * FT_SWEEP_PAGE, FILE_BYTES));
	error = run_pages ? 0 : -errno;
	ft_syscall(SYS_close, fd);
	return error;
}

void ft_sweep_itlb(void)
{
	if (run_pages)
		run_pages(page_count);
}
