// SPDX-License-Identifier: MIT
/*
 * Reads the thread's CPU clock, its voluntary switches and its timer slack.
 *
 * getrusage() and prctl() would be quicker than /proc. But a program may install
 * a seccomp filter at any time, and one that was written for the documented
 * system calls would kill it for either.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/base/clock.h"
#include "core/base/os.h"
#include "sched.h"

#define STATUS "/proc/thread-self/status"
#define DEFAULT_TIMER_SLACK_NS 50000

/* No switch away and back is this quick. Over a longer span the clocks' drift could hide one. */
#define SHORTEST_SWITCH_NS 400
#define LONGEST_COMPARED_NS 500000

/* The number after @label. The file is streamed, as a list of groups can make it long. */
static int read_number(const char *path, const char *label, uint64_t *number)
{
	long fd = ft_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), count = 0;
	const char *expected = label;
	int error = -ENODATA;
	char text[1024] = "";

	if (fd < 0)
		return (int)fd;
	*number = 0;
	while (error && (count = ft_syscall(SYS_read, fd, text, sizeof(text))) > 0) {
		for (const char *at = text; error && at < text + count; at++) {
			if (*expected)
				expected =
					*at == *expected ? expected + 1 : label + (*at == *label);
			else if (*at >= '0' && *at <= '9')
				*number = *number * 10 + (uint64_t)(*at - '0');
			else
				error = 0;
		}
	}
	ft_syscall(SYS_close, fd);
	return count < 0 ? (int)count : error;
}

uint64_t ft_sched_cpu_ns(struct ft_sched *sched)
{
	uint64_t cpu_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = ft_clock_monotonic();
	uint64_t passed_ns = now_ns - sched->read_ns;

	sched->kept_cpu = passed_ns < LONGEST_COMPARED_NS &&
			  passed_ns < cpu_ns - sched->cpu_ns + SHORTEST_SWITCH_NS;
	sched->read_ns = now_ns;
	sched->cpu_ns = cpu_ns;
	return cpu_ns;
}

int ft_sched_count_blocks(struct ft_sched *sched)
{
	return read_number(STATUS, "\nvoluntary_ctxt_switches:\t", &sched->blocks);
}

uint64_t ft_sched_timer_slack_ns(struct ft_sched *sched)
{
	static _Atomic uint64_t last_seen_ns = DEFAULT_TIMER_SLACK_NS;
	uint64_t slack_ns;
	char path[48];

	/* The file is not under task/, and /proc/self has the main thread's. */
	if (!sched->tid && read_number(STATUS, "\nPid:\t", &sched->tid))
		return last_seen_ns;
	snprintf(path, sizeof(path), "/proc/%" PRIu64 "/timerslack_ns", sched->tid);
	if (read_number(path, "", &slack_ns))
		return last_seen_ns;
	last_seen_ns = slack_ns;
	return slack_ns;
}
