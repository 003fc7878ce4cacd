// SPDX-License-Identifier: MIT
/* Attaches a thread to the module, and draws its randomness. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "core/base/error.h"
#include "link.h"

#define NEEDED_FEATURES (FIXEDTIME_FEATURE_COUNTERS | FIXEDTIME_FEATURE_CLEANSE)

_Static_assert(sizeof(struct ft_link_page) <= FIXEDTIME_PAGE_SIZE, "one page for each thread");

int ft_link_request(struct ft_link *link, unsigned long request)
{
	struct fixedtime_request argument = { .size = sizeof(argument) };

	return ioctl(link->fd.number, request, &argument) ? -errno : 0;
}

static int map_pages(struct ft_link *link)
{
	void *counters, *control;
	int error;

	counters = mmap(NULL, FIXEDTIME_PAGE_SIZE, PROT_READ, MAP_SHARED | MAP_POPULATE,
			link->fd.number, FIXEDTIME_MMAP_COUNTERS);
	if (counters == MAP_FAILED)
		return -errno;
	control = mmap(NULL, FIXEDTIME_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
		       link->fd.number, FIXEDTIME_MMAP_CONTROL);
	if (control == MAP_FAILED) {
		error = -errno;
		munmap(counters, FIXEDTIME_PAGE_SIZE);
		return error;
	}
	link->page->counters = counters;
	link->page->control = control;
	return 0;
}

static int attach(struct ft_link *link)
{
	struct fixedtime_info info = { .size = sizeof(info) };
	int fd = open(FIXEDTIME_DEVICE, O_RDWR | O_CLOEXEC), error;

	if (fd < 0)
		return -errno;
	ft_fd_adopt(&link->fd, fd);

	if (ioctl(link->fd.number, FIXEDTIME_IOC_INFO, &info))
		error = errno == ENOTTY ? -EPROTO : -errno;
	else if (info.abi_version != FIXEDTIME_ABI_VERSION)
		error = -EPROTO;
	else if ((info.features & NEEDED_FEATURES) != NEEDED_FEATURES)
		error = -EOPNOTSUPP;
	else
		error = ft_link_request(link, FIXEDTIME_IOC_ATTACH);
	if (!error)
		error = map_pages(link);

	if (error) {
		ft_fd_close(&link->fd);
		return error;
	}
	link->page->features = info.features;
	link->page->cleanse_ns = info.cleanse_ns;
	return 0;
}

/* gVisor has no MADV_WIPEONFORK, so there a child must notice that it is one. */
static void wipe_if_inherited(struct ft_link *link)
{
	if (!ft_link_is_inherited(link))
		return;
	memset(link->page, 0, sizeof(*link->page));
	link->owner = ft_syscall(SYS_getpid);
}

int ft_link_connect(struct ft_link *link)
{
	if (!link->page) {
		void *page = ft_os_map(FIXEDTIME_PAGE_SIZE, MAP_PRIVATE);

		if (!page)
			return -ENOMEM;
		if (!madvise(page, FIXEDTIME_PAGE_SIZE, MADV_WIPEONFORK)) {
			link->owner = 0;
		} else if (errno == EINVAL) {
			link->owner = ft_syscall(SYS_getpid);
		} else {
			ft_error_set(
				"madvise(MADV_WIPEONFORK) failed: %s; let it through any seccomp filter",
				ft_strerror(errno));
			munmap(page, FIXEDTIME_PAGE_SIZE);
			return -ENOTSUP;
		}
		link->page = page;
	}
	wipe_if_inherited(link);
	ft_fd_close(&link->fd); /* in a forked child, it is the parent's */
	link->page->error = -attach(link);
	link->page->connected = true;
	return 0;
}

void ft_link_release(struct ft_link *link)
{
	struct ft_link_page *page = link->page;

	if (!page)
		return;
	link->page = NULL;
	if (page->counters) {
		munmap((void *)page->counters, FIXEDTIME_PAGE_SIZE);
		munmap((void *)page->control, FIXEDTIME_PAGE_SIZE);
	}
	munmap(page, FIXEDTIME_PAGE_SIZE);
	ft_fd_close(&link->fd);
}

const char *ft_link_problem(const struct ft_link *link)
{
	switch (link->page->error) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return "the module is not loaded; run \"modprobe fixedtime\"";
	case EACCES:
	case EPERM:
		return "access to " FIXEDTIME_DEVICE " is denied; join the group \"fixedtime\"";
	case EPROTO:
		return "the module speaks another ABI; install the version that matches the library";
	case EOPNOTSUPP:
		return "this kernel lacks a hook point that the module needs; see \"fixedtime status\"";
	case EDQUOT:
		return "this user has too many threads attached; raise the module's quota";
	default:
		return ft_strerror(link->page->error);
	}
}

static int refill(struct ft_link *link)
{
	struct ft_link_page *page = link->page;
	struct fixedtime_random request = { .size = sizeof(request),
					    .buffer = (uintptr_t)page->random,
					    .length = sizeof(page->random) };

	/* The kernel's own generator is as good, if the program has closed our descriptor. */
	if (!(page->features & FIXEDTIME_FEATURE_RANDOM) ||
	    ioctl(link->fd.number, FIXEDTIME_IOC_RANDOM, &request)) {
		for (size_t filled = 0; filled < sizeof(page->random);) {
			ssize_t count =
				getrandom(page->random + filled, sizeof(page->random) - filled, 0);

			if (count > 0)
				filled += (size_t)count;
			else if (count == 0 || errno != EINTR)
				return ft_fail(
					EIO,
					"getrandom failed: %s; let it through any seccomp filter",
					ft_strerror(errno));
		}
	}
	page->random_left = sizeof(page->random);
	return 0;
}

int ft_link_random(struct ft_link *link, uint8_t *bytes, size_t count)
{
	struct ft_link_page *page = link->page;
	size_t left;

	wipe_if_inherited(link);
	/* Read once: a signal handler's call may draw meanwhile. */
	left = *(volatile typeof(page->random_left) *)&page->random_left;
	if (left < count) {
		int cancel_state = ft_os_defer_cancel(), error = refill(link);

		ft_os_allow_cancel(cancel_state);
		if (error)
			return error;
		left = sizeof(page->random);
	}
	page->random_left = left - count;
	memcpy(bytes, page->random + left - count, count);
	return 0;
}
