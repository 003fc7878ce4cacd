// SPDX-License-Identifier: MIT
/* Records how long the work takes, for "fixedtime profile". */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "profile.h"

struct ft_profile *ft_profile;
static size_t capacity;

int ft_profile_init(void)
{
	const char *path = secure_getenv("FIXEDTIME_PROFILE");
	struct ft_profile *profile = MAP_FAILED;
	struct stat file;
	int fd;

	if (!path || ft_profile)
		return 0;
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0 && !fstat(fd, &file) && (size_t)file.st_size > sizeof(*profile))
		profile =
			mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	if (profile != MAP_FAILED && profile->magic != FT_PROFILE_MAGIC) {
		munmap(profile, (size_t)file.st_size);
		profile = MAP_FAILED;
	}
	if (profile == MAP_FAILED)
		return ft_fail(
			EINVAL,
			"FIXEDTIME_PROFILE names %s, which is no running profile that this user can write; unset it",
			path);

	capacity = ((size_t)file.st_size - sizeof(*profile)) / sizeof(struct ft_sample);
	ft_profile = profile;
	ft_status->profiling = true;
	ft_warn("%s is being profiled, and is NOT protected", program_invocation_short_name);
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

/* Without the module, the scheduler's own counts still identify disturbed samples. */
static struct ft_events read_events(const struct ft_link *link, uint64_t *blocks)
{
	struct ft_events events = ft_link_events(link);
	struct rusage usage = { 0 };

	if (link->page->counters) {
		*blocks = link->page->counters->blocks;
	} else {
		ft_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
		events.preemptions = (uint64_t)usage.ru_nivcsw;
		*blocks = (uint64_t)usage.ru_nvcsw;
	}
	return events;
}

void ft_profile_prepare(struct ft_trial *trial, const struct ft_link *link)
{
	if (link->page->counters && !ft_profile->counted)
		ft_profile->counted = true;
	trial->base = read_events(link, &trial->base_blocks);
	trial->base_cpu_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void ft_profile_start(struct ft_trial *trial)
{
	trial->start = ft_clock_read();
}

void ft_profile_end(const struct ft_trial *trial, const struct ft_link *link)
{
	const struct ft_events *base = &trial->base;
	struct ft_events events;
	struct ft_sample *sample;
	uint64_t ns, ran_ns, blocks, slot;
	int saved_errno = errno;
	bool blocked;

	ft_x86_drain();
	ns = ft_ns(ft_clock_read() - trial->start, ft_clock.rate);
	ran_ns = ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) - trial->base_cpu_ns;
	events = read_events(link, &blocks);
	errno = saved_errno;
	/* A child that was forked in the interval counts from zero again. */
	blocked = trial->blocked || blocks > trial->base_blocks;
	if (blocked)
		ft_profile->blocked++;
	slot = ft_profile->count++;
	if (slot >= capacity)
		return;
	sample = &ft_profile->samples[slot];
	sample->ns = ns;
	sample->away_ns = ran_ns && ns > ran_ns ? ns - ran_ns : 0;
	sample->blocked = blocked;
	sample->length = trial->length;
	sample->interrupts = (uint16_t)(events.interrupts - base->interrupts);
	sample->evicted = trial->evicted;
	sample->preemptions = (uint16_t)(events.preemptions - base->preemptions);
	sample->kind = trial->kind;
	sample->key_step = trial->key_step;
	sample->is_step = trial->is_step;
	sample->section = trial->interval->section;
}

void ft_profile_start_step(struct ft_trial *step, struct ft_trial *outer,
			   const struct ft_link *link)
{
	outer->paused_at = ft_clock_read();
	step->is_step = true;
	ft_profile_prepare(step, link);
	ft_profile_start(step);
}

/* A block in the step stays the enclosing call's too, as it ends that one's credit. */
void ft_profile_end_step(const struct ft_trial *step, struct ft_trial *outer,
			 const struct ft_link *link)
{
	int saved_errno = errno;
	struct ft_events events;
	uint64_t blocks;

	ft_profile_end(step, link);
	events = read_events(link, &blocks);
	outer->base.interrupts += events.interrupts - step->base.interrupts;
	outer->base.preemptions += events.preemptions - step->base.preemptions;
	outer->base_cpu_ns += ft_clock_ns(CLOCK_THREAD_CPUTIME_ID) - step->base_cpu_ns;
	outer->start += ft_clock_read() - outer->paused_at;
	errno = saved_errno;
}
