/* SPDX-License-Identifier: MIT */
/* A thread's link to the kernel: the module's two pages, and a pool of random bytes. */
#ifndef FT_LINK_H
#define FT_LINK_H

#include <fixedtime_abi.h>

#include <stdint.h>

#include "core/base/os.h"
#include "pin.h"

/*
 * One page that fork() wipes, even a raw one that runs no handlers. A child
 * so finds no module pages, which it did not inherit, and no random byte that
 * its parent will also use.
 */
struct ft_link_page {
	bool connected;
	int error; /* the errno that kept the module away, or 0 */
	uint64_t features, cleanse_ns;
	const volatile struct fixedtime_counters *counters;
	volatile struct fixedtime_control *control;
	const void *named; /* the interval whose name the control page holds */
	/* A child inherits no memory lock and no priority either. */
	bool memory_secured, exclusive;
	struct ft_pin pin;
	bool tlb_prepared, itlb_prepared;
	uint64_t tlb_sweep_ns;
	bool noise_unspent; /* the last call ran no stages, so the next takes its random bytes */
	size_t random_left;
	uint8_t random[3584];
};

struct ft_link {
	struct ft_link_page *page;
	struct ft_fd fd;
	long owner; /* where the kernel wipes no page, the process that filled it; else 0 */
};

/* Fails only for lack of memory. Without the module, the page has no counters. */
int ft_link_connect(struct ft_link *link);
void ft_link_release(struct ft_link *link);

/* Why the module is out of reach, and the mend. */
const char *ft_link_problem(const struct ft_link *link);

/* Issues an ioctl that takes a bare request. */
int ft_link_request(struct ft_link *link, unsigned long request);

int ft_link_random(struct ft_link *link, uint8_t *bytes, size_t count);

static inline bool ft_link_is_inherited(const struct ft_link *link)
{
	return __builtin_expect(!!link->owner, 0) && link->owner != ft_syscall(SYS_getpid);
}

static inline bool ft_link_connected(const struct ft_link *link)
{
	return link->page && link->page->connected && !ft_link_is_inherited(link);
}

#endif
