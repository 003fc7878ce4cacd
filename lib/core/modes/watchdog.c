// SPDX-License-Identifier: MIT
/*
 * A thread that looks in on the watched ones. It goes by their CPU time, so a
 * stop or a busy machine does not set it off.
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "core/base/clock.h"
#include "mode.h"
#include "watchdog.h"

#define MAX_WATCHED 256
#define PERIOD_NS 100000000

static struct ft_watch watches[MAX_WATCHED];
static atomic_bool running;

struct sighting {
	uint64_t turn, cpu_ns;
};

static void look(const struct ft_watch *watch, struct sighting *first)
{
	uint64_t turn = watch->turn, cpu_ns;
	struct timespec used;

	if (!(turn & 1) || ft_clock_gettime(watch->clock, &used))
		return;
	cpu_ns = (uint64_t)used.tv_sec * FT_NS_PER_S + (uint64_t)used.tv_nsec;
	if (turn != first->turn)
		*first = (struct sighting){ turn, cpu_ns };
	else if (cpu_ns - first->cpu_ns > watch->limit_ns && turn == watch->turn)
		ft_die("watchdog: [%s] has worked for over %" PRIu64
		       " ms; audit the code, or raise its watchdog",
		       watch->name, watch->limit_ns / 1000000);
}

static void *patrol(void *unused)
{
	struct sighting sightings[MAX_WATCHED] = { 0 };

	for (;;) {
		nanosleep(&(struct timespec){ .tv_nsec = PERIOD_NS }, NULL);
		for (int i = 0; i < MAX_WATCHED; i++)
			look(&watches[i], &sightings[i]);
	}
	return unused;
}

static int start_patrol(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	int error;

	/* The program's signals are not ours to take. */
	sigfillset(&all);
	pthread_attr_init(&attributes);
	error = pthread_attr_setsigmask_np(&attributes, &all);
	if (!error)
		error = pthread_create(&thread, &attributes, patrol, NULL);
	pthread_attr_destroy(&attributes);
	return error;
}

static int join(struct ft_watch **watch)
{
	clockid_t clock;
	int error = pthread_getcpuclockid(pthread_self(), &clock);

	if (!error && !atomic_exchange(&running, true)) {
		error = start_patrol();
		running = !error;
	}
	if (error)
		return ft_fail(error, "its watchdog cannot start: %s", ft_strerror(error));
	for (int i = 0; i < MAX_WATCHED; i++) {
		if (atomic_compare_exchange_strong(&watches[i].clock, &(clockid_t){ 0 }, clock)) {
			*watch = &watches[i];
			return 0;
		}
	}
	return ft_fail(ENOSPC, "the watchdog follows at most %d threads; use fewer", MAX_WATCHED);
}

void ft_watchdog_fork(void)
{
	if (running)
		memset(watches, 0, sizeof(watches));
	running = false;
}

static bool applies(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_MODE] == FIXED_TIME_MODE_CONSTANT_TRACE;
}

static void stop_watching(struct ft_thread *thread)
{
	struct ft_watch *watch = thread->watch;

	if (watch)
		atomic_store_explicit(&watch->turn, (watch->turn | 1) + 1, memory_order_release);
}

static void move(struct ft_thread *thread, bool arrives)
{
	const struct ft_span *span = &thread->nest.span;
	struct ft_watch *watch = thread->watch;

	if (!arrives || span->work_end || !watch) {
		stop_watching(thread);
		return;
	}
	atomic_store_explicit(&watch->name, span->plan->interval->name, memory_order_relaxed);
	atomic_store_explicit(&watch->limit_ns,
			      span->deadline.budget_ns + span->plan->value[FT_KEY_WATCHDOG],
			      memory_order_relaxed);
	atomic_store_explicit(&watch->turn, watch->turn | 1, memory_order_release);
}

static int enter(struct ft_thread *thread, const struct ft_plan *plan,
		 const struct ft_request *request)
{
	(void)request;
	if (thread->nest.depth)
		return 0;
	if (!thread->watch) {
		/* The watchdog first, so that it does not inherit the quiet core. */
		int error = join(&thread->watch);

		if (error)
			return ft_mode_refuse(plan, "a watchdog", error);
		if (!thread->link.page->pin.held)
			ft_pin_seek_quiet_core();
	}
	move(thread, true);
	return 0;
}

const struct ft_mode ft_mode_constant_trace = {
	.applies = applies,
	.enter = enter,
	.end_work = stop_watching,
	.move = move,
	.release = stop_watching,
};
