// SPDX-License-Identifier: MIT
/* fixedtime and its baselines, each as a way to run one call. */
#include "methods.h"

#include <err.h>
#include <fixedtime.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../leakage/baselines.h"
#include "core/base/clock.h"

#define TRIALS 1001

static void unprotected(struct method *method, const struct call *call)
{
	method->work(call->input);
}

static void spin(struct method *method, const struct call *call)
{
	uint64_t start = ft_x86_tsc();

	method->work(call->input);
	method->overtimes += ft_x86_tsc() - start > method->ticks;
	naive_pad(start, method->ticks);
}

static void sleep_remainder(struct method *method, const struct call *call)
{
	uint64_t start = ft_x86_tsc(), spent, ns;

	method->work(call->input);
	spent = ft_x86_tsc() - start;
	if (spent > method->ticks) {
		method->overtimes++;
		return;
	}
	ns = (uint64_t)((double)(method->ticks - spent) / ticks_per_ns());
	nanosleep(&(struct timespec){ (time_t)(ns / FT_NS_PER_S), (long)(ns % FT_NS_PER_S) }, NULL);
}

/* The paper pins its thread once, so a call pays for Figure 3 alone. */
static void paper(struct method *method, const struct call *call)
{
	uint64_t start = ft_x86_tsc();

	method->work(call->input);
	figure3_pad(start, method->ticks, call->noise);
	method->overtimes += ft_x86_tsc() - start >= 2 * method->ticks;
}

/* Figure 3's random delays come out of its budget, so it gets their longest time on top. */
static uint64_t figure3_allowance(void)
{
	uint8_t longest[FIGURE3_ROUNDS];
	uint64_t start = ft_x86_tsc();

	memset(longest, UINT8_MAX, sizeof(longest));
	for (int i = 0; i < TRIALS; i++)
		figure3_pad(0, 0, longest);
	return (ft_x86_tsc() - start) / TRIALS;
}

static void padded(struct method *method, const struct call *call)
{
	if (fixed_time_begin(method->interval))
		errx(1, "%s", fixed_time_error());
	method->work(call->input);
	fixed_time_end(method->interval);
}

static uint64_t library_overtimes(const struct method *method)
{
	struct fixed_time_stats stats = { .size = sizeof(stats) };

	if (fixed_time_get_stats(method->interval, &stats))
		errx(1, "%s", fixed_time_error());
	return stats.overtimes;
}

static int start_peer(const char *name, const struct subject *subject)
{
	const char *policy = strchr(name, ':') + 1;
	char folder[PATH_MAX];
	int ends[2];
	pid_t child;

	snprintf(folder, sizeof(folder), "%.*s", (int)(policy - 1 - name), name);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (child = fork()) < 0)
		err(1, "cannot start a process for %s", policy);
	if (!child) {
		if (dup2(ends[1], STDIN_FILENO) >= 0 && !setenv("FIXEDTIME_POLICY", policy, 1) &&
		    !setenv("LD_LIBRARY_PATH", folder, 1) &&
		    !setenv("LD_PRELOAD", subject->is_hooked ? "libfixedtime-preload.so" : "", 1))
			execl("/proc/self/exe", "calls", subject->name, NULL);
		err(1, "cannot start a process for %s", policy);
	}
	close(ends[1]);
	return ends[0];
}

struct method method_of_peer(const struct subject *subject)
{
	struct method method = method_named("fixedtime", subject, 0);

	if (subject->is_hooked)
		method.run = unprotected;
	return method;
}

struct method method_named(const char *name, const struct subject *subject, double budget_ns)
{
	struct method method = { .run = unprotected,
				 .work = subject->work,
				 .ticks = (uint64_t)(budget_ns * ticks_per_ns()) };

	if (strchr(name, ':')) {
		method.peer = start_peer(name, subject);
	} else if (!strcmp(name, "twin") && subject->twin) {
		method.work = subject->twin;
	} else if (!strcmp(name, "spin")) {
		method.run = spin;
	} else if (!strcmp(name, "sleep")) {
		method.run = sleep_remainder;
	} else if (!strcmp(name, "paper")) {
		method.run = paper;
		method.ticks += figure3_allowance();
	} else if (strcmp(name, "none") != 0) {
		if (fixed_time_lookup(name, &method.interval))
			errx(2, "%s", fixed_time_error());
		method.run = padded;
		method.count_overtimes = library_overtimes;
	}
	return method;
}
