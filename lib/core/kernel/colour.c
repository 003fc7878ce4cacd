// SPDX-License-Identifier: MIT
/* Asks the module for coloured memory: a region, or the whole process. */
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "colour.h"
#include "core/base/error.h"

static const char *problem(int code)
{
	switch (code) {
	case ENOTTY:
	case EOPNOTSUPP:
		return "page colouring is off on this kernel; see missing_hooks in \"fixedtime status\"";
	case ENODEV:
		return "no cache colour is reserved; run \"fixedtime colours reserve 4\"";
	case EUSERS:
		return "every reserved colour belongs to another user; reserve more, or lower colours_per_user";
	case EXDEV:
		return "a huge-page pool exists, and spans every colour; empty it with \"sysctl vm.nr_hugepages=0\"";
	case ENOSPC:
		return "this user's colours have too few free pages; reserve more, and raise colours_per_user";
	case EIO:
		return "a page of this process has been off colour; see \"dmesg\", and restart it";
	default:
		return ft_strerror(code);
	}
}

bool ft_colour_offered(struct ft_link *link)
{
	struct fixedtime_colour_query query = { .size = sizeof(query) };

	return !ioctl(link->fd.number, FIXEDTIME_IOC_COLOUR_QUERY, &query) ||
	       (errno != ENODEV && errno != ENOTTY && errno != EOPNOTSUPP);
}

int ft_colour_check(struct ft_link *link)
{
	struct fixedtime_colour_query query = { .size = sizeof(query) };

	if (ioctl(link->fd.number, FIXEDTIME_IOC_COLOUR_QUERY, &query))
		return ft_fail(ENOTSUP, "%s", problem(errno));
	return 0;
}

/* A module cannot split a large folio, but advice about a part of one does, if it is unlocked. */
static void split_folio(uint64_t address)
{
	void *page = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */

	munlock(page, FIXEDTIME_PAGE_SIZE);
	madvise(page, FIXEDTIME_PAGE_SIZE, MADV_COLD);
}

int ft_colour_remap(struct ft_link *link)
{
	struct fixedtime_colour_remap request = { .size = sizeof(request) };
	uint64_t lowest = UINT64_MAX;

	/* The module names the highest page that is stuck, so progress shows as a lower one. */
	while (ioctl(link->fd.number, FIXEDTIME_IOC_COLOUR_REMAP, &request)) {
		if (errno != EBUSY)
			return ft_fail(ENOTSUP, "%s", problem(errno));
		if (request.address >= lowest)
			return ft_fail(
				ENOTSUP,
				"the page at %#llx cannot be moved to a reserved colour; make a protected call before pinning memory for I/O",
				request.address);
		lowest = request.address;
		split_folio(lowest);
	}
	return 0;
}

int ft_colour_map(struct ft_link *link, size_t size, void **out)
{
	struct fixedtime_colour_region request = { .size = sizeof(request), .length = size };
	int code;

	if (!link->page->counters)
		return ft_fail(ENOTSUP, "%s", ft_link_problem(link));
	if (!ioctl(link->fd.number, FIXEDTIME_IOC_COLOUR_REGION, &request)) {
		*out = (void *)(uintptr_t)request.address; /* NOLINT(performance-no-int-to-ptr) */
		return 0;
	}
	code = errno;
	if (code == EAGAIN || code == EPERM)
		return ft_fail(
			ENOMEM,
			"RLIMIT_MEMLOCK is too small; raise it with \"ulimit -l\", or LimitMEMLOCK in the unit");
	return ft_fail(code == ENOSPC || code == ENOMEM ? ENOMEM : ENOTSUP, "%s", problem(code));
}
