// SPDX-License-Identifier: MIT
/* The library's side of the sweep: its memory, its time, and the TLB, which it cannot flush. */
#include <errno.h>
#include <stdatomic.h>
#include <sweep/sweep.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/x86.h"
#include "sweep.h"
#include "core/pad/tlb.h"

/* The largest known, for a CPU that does not tell its own. */
#define LARGEST_L1D (64 << 10)
#define LARGEST_L2 (4 << 20)

/* Twice the entries of the instruction TLB in a Zen 3, and in a Zen 5. */
#define CODE_PAGES 1024
#define LARGE_CODE_PAGES 4096

#define CALIBRATION_RUNS 5

static struct ft_sweep_size size;
static char *chunks[FT_SWEEP_MAX_CHUNKS];
static uint64_t allowance_ns;
static _Atomic int itlb_error;

static char *l1_buffer;
static size_t l1_size;

static size_t cache_size(int name, size_t largest)
{
	long bytes = sysconf(name);

	return bytes > 0 ? MIN((size_t)bytes, largest) : largest;
}

static char *map_distinct_pages(size_t bytes)
{
	char *pages = ft_os_map(bytes, MAP_PRIVATE);

	if (pages)
		ft_sweep_mark_pages(pages, bytes);
	return pages;
}

static void sweep(void)
{
	ft_tlb_sweep(UINT64_MAX);
	ft_sweep_itlb();
	ft_sweep_core(size, chunks);
}

/* The worst case: the sweep's data and code come from memory. */
static uint64_t time_cold(void)
{
	uint64_t start;

	ft_x86_evict(chunks[0], size.chunks * FT_SWEEP_CHUNK);
	ft_x86_evict(ft_x86_near_jumps, ft_sweep_code_size());
	ft_x86_drain();
	start = ft_clock_monotonic();
	sweep();
	return ft_clock_monotonic() - start;
}

/* The fastest run met no stall. Half as much again covers write-backs and a busy SMT sibling. */
static uint64_t calibrate(void)
{
	uint64_t least = UINT64_MAX;

	for (int run = 0; run < CALIBRATION_RUNS; run++) {
		uint64_t ns = time_cold();

		least = MIN(least, ns);
	}
	return least * 3 / 2;
}

int ft_sweep_init(void)
{
	char *buffer;
	size_t l2;

	if (!ft_tlb_prepare())
		return ft_fail(
			ENOMEM,
			"cannot map the addresses that displace the TLB; raise RLIMIT_AS and RLIMIT_MEMLOCK");
	if (allowance_ns)
		return 0;
	l2 = cache_size(_SC_LEVEL2_CACHE_SIZE, LARGEST_L2);
	size = ft_sweep_size_for(cache_size(_SC_LEVEL1_DCACHE_SIZE, LARGEST_L1D), l2);
	buffer = map_distinct_pages(size.chunks * FT_SWEEP_CHUNK);
	if (!buffer)
		return -ENOMEM;
	for (unsigned int i = 0; i < size.chunks; i++)
		chunks[i] = buffer + i * FT_SWEEP_CHUNK;
	itlb_error = ft_sweep_itlb_init(l2 < FT_SWEEP_LARGE_L2 ? CODE_PAGES : LARGE_CODE_PAGES);
	allowance_ns = 1 + calibrate();
	return 0;
}

void ft_sweep_warn_if_partial(void)
{
	int error = itlb_error ? atomic_exchange(&itlb_error, 0) : 0;

	if (error)
		ft_warn("cleanse = eager leaves the instruction TLB as it is, since it cannot map code from a memfd: %s; allow that, or load the module",
			ft_strerror(-error));
}

uint64_t ft_sweep_ns(void)
{
	return allowance_ns;
}

void ft_sweep_unprivileged(void)
{
	sweep();
	ft_x86_forget_returns();
}

bool ft_sweep(struct ft_link *link)
{
	int saved_errno = errno;
	bool cleansed = link->page->counters && !ft_link_request(link, FIXEDTIME_IOC_CLEANSE);

	if (!cleansed)
		ft_sweep_unprivileged();
	errno = saved_errno;
	return cleansed || !link->page->counters;
}

int ft_sweep_l1_init(void)
{
	l1_size = 2 * cache_size(_SC_LEVEL1_DCACHE_SIZE, LARGEST_L1D);
	l1_buffer = map_distinct_pages(l1_size);
	return l1_buffer ? 0 : -ENOMEM;
}

void ft_sweep_l1(void)
{
	ft_x86_read(l1_buffer, l1_size);
	ft_x86_read(l1_buffer, l1_size);
}
