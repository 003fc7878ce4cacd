// SPDX-License-Identifier: MIT
/* Touches, preloads and retries a transaction, and serves its allocations. */
#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/os.h"
#include "core/report/status.h"
#include "mode.h"
#include "rtm.h"
#include "transaction.h"
#include "core/base/x86.h"

#define TRIALS 100
#define STACK_SIZE 4096

static FT_THREAD_LOCAL struct {
	char *memory;
	size_t size, used; /* 0 outside a transactional call */
} arena;

struct job {
	const struct fixed_time_interval *interval;
	void (*work)(void *);
	void *arg;
};

static void nothing(void *unused)
{
	(void)unused;
}

/* Microcode can turn RTM off and leave it in CPUID, so only a commit is proof. */
int ft_transaction_check(void)
{
	if (!ft_rtm_offered())
		return ft_fail(ENOTSUP, "this CPU has no RTM, or it is turned off; use mode = pad");
	for (int trial = 0; trial < TRIALS; trial++)
		if (ft_rtm_attempt(nothing, NULL) == FT_RTM_COMMITTED)
			return 0;
	return ft_fail(ENOTSUP, "RTM aborts even an empty transaction on this CPU; use mode = pad");
}

static bool applies(const struct ft_plan *plan)
{
	return plan->value[FT_KEY_MODE] == FIXED_TIME_MODE_TRANSACTIONAL;
}

static int check(struct ft_thread *thread, const struct ft_plan *plan)
{
	(void)thread;
	return ft_mode_refuse(plan, "transactions", ft_transaction_check());
}

static int make_arena(size_t size)
{
	if (arena.size)
		return ft_fail(EBUSY, "another is open; do not nest them");
	if (size && !arena.memory)
		arena.memory = ft_os_map(FT_MAX_ARENA, MAP_PRIVATE);
	return size && !arena.memory ? -ENOMEM : 0;
}

static int enter(struct ft_thread *thread, const struct ft_plan *plan,
		 const struct ft_request *request)
{
	(void)thread;
	if (!request->runs_work)
		return ft_fail(
			EINVAL,
			"[%s] is transactional, and must be able to run its work again; use fixed_time_call()",
			plan->interval->name);
	return ft_mode_refuse(plan, "a transaction", make_arena(plan->value[FT_KEY_ARENA]));
}

void ft_transaction_release(void)
{
	if (arena.memory)
		munmap(arena.memory, FT_MAX_ARENA);
	arena.memory = NULL;
}

/* Its frame lies where the work's will. */
static void __attribute__((noinline)) touch_stack(void)
{
	char frame[STACK_SIZE];

	__asm__ volatile("" : "=m"(frame));
	ft_x86_rewrite(frame, sizeof(frame));
}

/*
 * Outside the transaction this takes the page faults, which would abort it.
 * Inside, it puts every line in the read or the write set before the work
 * touches any, so an abort leaves the same footprint whatever the secret.
 */
static void preload(const struct job *job)
{
	const struct fixed_time_interval *interval = job->interval;

	ft_x86_load(job->work, 1);
	for (size_t i = 0, count = interval->region_count; i < count; i++) {
		const struct ft_region *region = &interval->regions[i];

		if (region->writable)
			ft_x86_rewrite((void *)region->address, region->size);
		else
			ft_x86_load(region->address, region->size);
	}
	ft_x86_rewrite(arena.memory, arena.size);
	touch_stack();
}

static void body(void *job)
{
	preload(job);
	((struct job *)job)->work(((struct job *)job)->arg);
}

static enum fixed_time_abort reason(unsigned int status)
{
	if (status & FT_RTM_EXPLICIT)
		return FIXED_TIME_ABORT_EXPLICIT;
	if (status & FT_RTM_CAPACITY)
		return FIXED_TIME_ABORT_CAPACITY;
	return status & FT_RTM_CONFLICT ? FIXED_TIME_ABORT_CONFLICT : FIXED_TIME_ABORT_OTHER;
}

static int run(const struct ft_plan *plan, void (*work)(void *), void *arg)
{
	const struct fixed_time_interval *interval = plan->interval;
	struct job job = { interval, work, arg };
	int error = -EAGAIN;

	arena.size = plan->value[FT_KEY_ARENA];
	for (uint64_t left = plan->value[FT_KEY_ATTEMPTS]; left && error; left--) {
		unsigned int status;

		arena.used = 0;
		preload(&job);
		status = ft_rtm_attempt(body, &job);
		if (status == FT_RTM_COMMITTED)
			error = 0;
		else
			ft_counters_of(interval)->aborts[reason(status)]++;
	}
	if (arena.size)
		explicit_bzero(arena.memory, arena.size);
	arena.size = arena.used = 0;
	if (error)
		ft_error_set(
			"[%s] aborted on every attempt, so the work has not run; declare all that it touches, or split it",
			interval->name);
	return error;
}

const struct ft_mode ft_mode_transactional = {
	.applies = applies,
	.check = check,
	.enter = enter,
	.run = run,
};

void *fixed_time_alloc(size_t size)
{
	size_t offset = (arena.used + alignof(max_align_t) - 1) & -alignof(max_align_t);

	if (offset >= arena.size || size > arena.size - offset)
		return NULL;
	arena.used = offset + size;
	return arena.memory + offset;
}
