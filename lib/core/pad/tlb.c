// SPDX-License-Identifier: MIT
/*
 * Reads a byte of more pages than a TLB holds. They all map the kernel's zero
 * page, so they take no memory and one line of cache.
 *
 * Work that touches many pages leaves the page tables cached and the TLB cold, and
 * other work the reverse. The return to the caller, and any interrupt that lands
 * on the deadline, take longer in one state than in the other.
 */
#include <stdatomic.h>
#include <sys/mman.h>

#include "core/base/clock.h"
#include "core/base/os.h"
#include "core/base/ticks.h"
#include "tlb.h"

#define PAGE 4096UL
/* The largest second-level TLB, which is Zen 5's. */
#define PAGES 4096
#define PAGES_BETWEEN_LOOKS 256

/* The sweep is timed at its fastest, with its page tables cached. */
#define MARGIN 2

static const char *_Atomic pages;
static _Atomic uint64_t allowance_ns;

void ft_tlb_sweep(uint64_t limit)
{
	const char *first = pages;

	for (size_t page = 0; page < PAGES; page++) {
		if (page % PAGES_BETWEEN_LOOKS == 0 && ft_clock_read() > limit)
			return;
		ft_x86_load(first + page * PAGE, 1);
	}
}

static void sweep_all(void)
{
	ft_tlb_sweep(UINT64_MAX);
}

static void map_pages(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	char *fresh = mmap(NULL, PAGES * PAGE, PROT_READ, flags, -1, 0);
	const char *none = NULL;

	if (fresh == MAP_FAILED)
		return;
	ft_syscall(SYS_madvise, fresh, PAGES * PAGE, MADV_NOHUGEPAGE);
	if (!atomic_compare_exchange_strong(&pages, &none, fresh))
		munmap(fresh, PAGES * PAGE);
}

uint64_t ft_tlb_prepare(void)
{
	if (!pages)
		map_pages();
	if (!pages)
		return 0;
	/* A fork does not copy these page tables, and the faults would outlast a pad. */
	if (ft_syscall(SYS_madvise, pages, PAGES * PAGE, MADV_POPULATE_READ))
		sweep_all();
	if (!allowance_ns)
		allowance_ns = MARGIN * ft_ns(ft_clock_cost(sweep_all), ft_clock.rate);
	return allowance_ns;
}
