// SPDX-License-Identifier: MIT
/* Records how long the work takes, for "fixedtime profile". */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "profile.h"

/* A server may limit its parts' address space, as Dovecot does. The samples take this share. */
#define SPACE_SHARE 16

struct ft_profile *ft_profile;
static size_t capacity;
static atomic_bool announced;

int ft_profile_init(void)
{
	const char *path = secure_getenv("FIXEDTIME_PROFILE");
	struct ft_profile *profile = MAP_FAILED;
	struct rlimit space = { .rlim_cur = RLIM_INFINITY };
	struct stat file;
	size_t size = 0;
	int fd;

	if (!path || ft_profile)
		return 0;
	fd = open(path, O_RDWR | O_CLOEXEC);
	getrlimit(RLIMIT_AS, &space);
	if (fd >= 0 && !fstat(fd, &file))
		size = MIN((size_t)file.st_size, space.rlim_cur / SPACE_SHARE);
	if (size > sizeof(*profile))
		profile = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	if (profile != MAP_FAILED && profile->magic != FT_PROFILE_MAGIC) {
		munmap(profile, size);
		profile = MAP_FAILED;
	}
	if (profile == MAP_FAILED)
		return ft_fail(
			EINVAL,
			"FIXEDTIME_PROFILE names %s, which is no running profile that this user can write; unset it",
			path);

	capacity = (size - sizeof(*profile)) / sizeof(struct ft_sample);
	ft_profile = profile;
	ft_status->profiling = true;
	return 0;
}

uint8_t ft_profile_kind(const char *name)
{
	uint64_t place;

	for (place = 0; place < ft_profile->kind_count && place < FT_PROFILE_KINDS; place++)
		if (!strncmp(ft_profile->kinds[place], name, FT_KIND_SIZE))
			return (uint8_t)(place + 1);
	place = ft_profile->kind_count++;
	if (place >= FT_PROFILE_KINDS)
		return 0;
	snprintf(ft_profile->kinds[place], FT_KIND_SIZE, "%s", name);
	return (uint8_t)(place + 1);
}

/*
 * Spins for as long as the work took, and so meets stalls like those that the work met. Its
 * gaps tell the machine's share of the slowest calls from the work's own.
 */
static uint64_t time_stalls(const struct ft_span *span, struct ft_usage before)
{
	uint64_t least = ft_ticks(FT_MIN_STALL_NS, ft_clock.rate), stalled = 0;
	uint64_t start = ft_clock_read(), last = start, spun_ns, ran_ns;
	struct ft_usage after;

	for (uint64_t now; last - start < span->work_end - span->deadline.start; last = now) {
		now = ft_clock_read();
		stalled += now - last > least ? now - last : 0;
	}
	after = ft_usage_read(span->credit.page, true);
	if (memcmp(&after.events, &before.events, sizeof(after.events)) != 0)
		return 0;
	spun_ns = ft_ns(last - start, ft_clock.rate);
	ran_ns = after.cpu_ns - before.cpu_ns;
	return MAX(ft_ns(stalled, ft_clock.rate) + MIN(ran_ns, spun_ns), spun_ns) - spun_ns;
}

void ft_profile_report(const struct ft_span *span, enum ft_news news)
{
	const struct ft_credit *credit = &span->credit;
	struct ft_usage now = ft_usage_read(credit->page, credit->clocked);
	uint64_t reading_ns = ft_ns(ft_clock_read() - span->work_end, ft_clock.rate),
		 stalled_ns = 0;
	uint64_t ns = ft_ns(span->work_end - span->deadline.start, ft_clock.rate);
	uint64_t ran_ns = now.cpu_ns - credit->base.cpu_ns, slot;
	/* A child that was forked in the interval counts from zero again. */
	bool blocked = credit->blocked || now.blocks > credit->base.blocks;
	struct ft_sample *sample;

	(void)news;
	if (credit->clocked && credit->rule == FT_CREDITS && !blocked && ns < FT_LONG_BUDGET_NS)
		stalled_ns = time_stalls(span, now);
	/* Not at the start, or a helper program that handles no secret would say it too. */
	if (!announced && !atomic_exchange(&announced, true))
		ft_warn("%s is being profiled, and is NOT protected",
			program_invocation_short_name);
	if (credit->page && credit->page->counters && !ft_profile->counted)
		ft_profile->counted = true;
	if (blocked)
		ft_profile->blocked++;
	slot = ft_profile->count++;
	if (slot >= capacity)
		return;
	sample = &ft_profile->samples[slot];
	sample->ns = ns;
	sample->away_ns = ran_ns && ns > ran_ns ? ns - ran_ns : 0;
	sample->stalled_ns = (uint32_t)MIN(stalled_ns, UINT32_MAX);
	sample->reading_ns = (uint32_t)MIN(reading_ns, UINT32_MAX);
	sample->blocked = blocked;
	sample->length = span->length;
	sample->interrupts = (uint16_t)(now.events.interrupts - credit->base.events.interrupts);
	sample->preemptions = (uint16_t)(now.events.preemptions - credit->base.events.preemptions);
	sample->evicted = span->profile_tags[FT_TAG_EVICTED];
	sample->kind = span->profile_tags[FT_TAG_KIND];
	sample->key_step = span->profile_tags[FT_TAG_KEY_STEP];
	sample->is_step = span->profile_tags[FT_TAG_IS_STEP];
	sample->section = span->plan->interval->section;
}

void ft_profile_begin_step(struct ft_span *step, const struct ft_plan *plan, uint64_t length,
			   struct ft_link_page *page)
{
	ft_span_init(step, plan, length);
	step->profile_tags[FT_TAG_IS_STEP] = true;
	ft_span_begin(step, page, ft_clock_read());
}

/* A block in the step stays the enclosing call's too, as it ends that one's credit. */
void ft_profile_end_step(struct ft_span *step, struct ft_span *outer)
{
	struct ft_usage *base = &outer->credit.base, now;

	ft_span_end_work(step);
	now = ft_usage_read(step->credit.page, step->credit.clocked);
	base->events.interrupts += now.events.interrupts - step->credit.base.events.interrupts;
	base->events.preemptions += now.events.preemptions - step->credit.base.events.preemptions;
	base->cpu_ns += now.cpu_ns - step->credit.base.cpu_ns;
	outer->deadline.start += ft_clock_read() - step->deadline.start;
}
