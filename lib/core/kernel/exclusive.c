// SPDX-License-Identifier: MIT
/* Brings a thread to the exclusive level, and back. */
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "colour.h"
#include "core/base/error.h"
#include "exclusive.h"
#include "resctrl.h"

#define PERF_PARANOID "/proc/sys/kernel/perf_event_paranoid"

static int check_counters(void)
{
	char text[16];

	/* Below 1, any user can count a whole CPU's events. The file is absent without perf. */
	if (ft_os_read_line(PERF_PARANOID, text, sizeof(text)) && strtol(text, NULL, 10) < 1)
		return ft_fail(
			ENOTSUP,
			"other users can read performance counters; run \"sysctl kernel.perf_event_paranoid=2\"");
	return 0;
}

static int check_memory_lock(void)
{
	struct rlimit lockable = { 0 };

	/* Any finite limit would let the lock succeed now, and an allocation fail much later. */
	getrlimit(RLIMIT_MEMLOCK, &lockable);
	if (lockable.rlim_cur != RLIM_INFINITY && !ft_has_capability(CAP_IPC_LOCK))
		return ft_fail(
			ENOTSUP,
			"RLIMIT_MEMLOCK is only %llu KiB; set LimitMEMLOCK=infinity in the unit, or memlock unlimited in limits.conf",
			(unsigned long long)lockable.rlim_cur / 1024);
	return 0;
}

/* Ways of its own keep others out of the L3. Colours also unshare libraries, so use any on offer. */
static bool needs_colours(struct ft_link *link)
{
	return !ft_resctrl_exists() || ft_colour_offered(link);
}

static int check_l3(struct ft_link *link)
{
	int error = ft_resctrl_exists() ? ft_resctrl_check() : 0;

	return error || !needs_colours(link) ? error : ft_colour_check(link);
}

int ft_exclusive_check(struct ft_link *link)
{
	if (!(link->page->features & FIXEDTIME_FEATURE_EXCLUSIVE))
		return ft_fail(ENOTSUP, "this module does not offer it; upgrade the module");
	return check_counters() ?: check_memory_lock() ?: ft_pin_check() ?: check_l3(link);
}

/* For real, since a cgroup can refuse what the limit grants. */
static int try_priority(void)
{
	struct ft_pin pin = { 0 };
	int error = ft_pin_take(&pin, false);

	if (!error)
		ft_pin_give_back(&pin);
	return error;
}

int ft_probe_exclusive(const char *condition)
{
	if (!strcmp(condition, "priority"))
		return try_priority();
	if (!strcmp(condition, "memory lock"))
		return check_memory_lock();
	if (!strcmp(condition, "SMT"))
		return ft_pin_check_alone();
	if (!strcmp(condition, "performance counters"))
		return check_counters();
	if (!strcmp(condition, "ways"))
		return ft_resctrl_check();
	if (!strcmp(condition, "joining the ways"))
		return ft_resctrl_join();
	return ft_fail(EINVAL, "\"%s\" is no condition of exclusive", condition);
}

/*
 * Remapping reads in every mapped file. The rest is locked as it is touched, or
 * each thread's whole stack would be filled from the colours' few pages.
 */
static int secure_memory(struct ft_link *link)
{
	bool coloured = needs_colours(link);
	int error = ft_exclusive_check(link);

	if (!error && (!coloured || ft_resctrl_exists()))
		error = ft_resctrl_join();
	if (!error && coloured)
		error = ft_colour_remap(link);
	if (error)
		return error;
	if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT))
		return ft_fail(ENOTSUP, "its memory cannot be locked: %s", ft_strerror(errno));
	link->page->memory_secured = true;
	return 0;
}

static int hold_cpu(struct ft_link *link, uint32_t flags)
{
	struct fixedtime_exclusive request = { .size = sizeof(request), .flags = flags };

	return ioctl(link->fd.number, FIXEDTIME_IOC_EXCLUSIVE, &request);
}

int ft_exclusive_enter(struct ft_link *link, bool exclusive)
{
	struct ft_link_page *page = link->page;
	int error = 0;

	if (page->pin.held && (page->exclusive || !exclusive))
		return 0;
	if (page->pin.held)
		ft_pin_give_back(&page->pin); /* its CPU was chosen with no regard to siblings */
	if (exclusive && !page->memory_secured)
		error = secure_memory(link);
	if (!error)
		error = ft_pin_take(&page->pin, exclusive);
	if (error || !exclusive)
		return error;

	if (hold_cpu(link, 0)) {
		ft_error_set("the module cannot hold the CPU's idle state and frequency: %s",
			     ft_strerror(errno));
		ft_pin_give_back(&page->pin);
		return -ENOTSUP;
	}
	page->exclusive = true;
	return 0;
}

void ft_exclusive_leave(struct ft_link *link)
{
	struct ft_link_page *page = link->page;
	int saved_errno = errno;

	if (page->exclusive)
		hold_cpu(link, FIXEDTIME_EXCLUSIVE_RELEASE);
	page->exclusive = false;
	if (page->pin.held)
		ft_pin_give_back(&page->pin);
	errno = saved_errno;
}
