/* SPDX-License-Identifier: MIT */
/*
 * Under "fixedtime profile" the policy's intervals are timed, not padded. The
 * command makes the file that FIXEDTIME_PROFILE names, and every process of the
 * run appends to it. scripts/layouts.py gives these structures to Python.
 */
#ifndef FT_PROFILE_H
#define FT_PROFILE_H

#include "core/kernel/link.h"
#include "status.h"

#define FT_PROFILE_MAGIC 0x3330666f72707466 /* "ftprof03" */
#define FT_PROFILE_KINDS 255

struct ft_sample {
	uint64_t ns;
	uint64_t away_ns; /* the part of @ns for which the thread was off its CPU */
	uint64_t length;
	uint16_t interrupts;
	uint8_t evicted; /* warm mode: the tables were flushed before this call */
	uint8_t blocked;
	uint16_t preemptions;
	uint8_t kind; /* of key: its place in the profile's list, from 1; or 0 */
	uint8_t key_step; /* enum ft_key_step */
	uint8_t is_step; /* it ran as a public step, and is left out of the enclosing call */
	uint8_t unused[5];
	_Atomic uint16_t section; /* its place in the file, from 1; written last */
};

struct ft_profile {
	uint64_t magic;
	_Atomic uint64_t count; /* runs on when the file is full */
	_Atomic uint64_t counted; /* nonzero if the module counted interrupts */
	_Atomic uint64_t blocked; /* calls that blocked, which tell the command to start its load */
	_Atomic uint64_t kind_count; /* a race may list a kind twice */
	char kinds[FT_PROFILE_KINDS][FT_KIND_SIZE];
	struct ft_hook_table hooks;
	struct ft_sample samples[];
};

/* NULL unless the process is being profiled. */
extern struct ft_profile *ft_profile;

static inline bool ft_profiles(const struct fixed_time_interval *interval)
{
	return ft_profile && interval->section;
}

/* One call that is being timed. */
struct ft_trial {
	const struct fixed_time_interval *interval;
	uint64_t length;
	bool evicted, blocked, is_step;
	uint8_t kind, key_step;
	struct ft_events base;
	uint64_t base_blocks, base_cpu_ns, start;
	uint64_t paused_at; /* ticks; by its latest step */
};

int ft_profile_init(void);

/* The number of a kind of key; 0 if there are too many. */
uint8_t ft_profile_kind(const char *name);

/* The caller has said what the trial is of. Only the second step is timed. */
void ft_profile_prepare(struct ft_trial *trial, const struct ft_link *link);
void ft_profile_start(struct ft_trial *trial);
void ft_profile_end(const struct ft_trial *trial, const struct ft_link *link);

/* The same for a public step. The enclosing trial's clocks stand still between the two. */
void ft_profile_start_step(struct ft_trial *step, struct ft_trial *outer,
			   const struct ft_link *link);
void ft_profile_end_step(const struct ft_trial *step, struct ft_trial *outer,
			 const struct ft_link *link);

#endif
