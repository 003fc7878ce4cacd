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

#define FT_PROFILE_MAGIC 0x3230666f72707466 /* "ftprof02" */

struct ft_sample {
	uint64_t ns;
	uint64_t away_ns; /* the part of @ns for which the thread was off its CPU */
	uint64_t length;
	uint16_t interrupts;
	uint8_t evicted; /* warm mode: the tables were flushed before this call */
	uint8_t blocked;
	uint16_t preemptions;
	_Atomic uint16_t section; /* its place in the file, from 1; written last */
};

struct ft_profile {
	uint64_t magic;
	_Atomic uint64_t count; /* runs on when the file is full */
	_Atomic uint64_t counted; /* nonzero if the module counted interrupts */
	_Atomic uint64_t blocked; /* calls that blocked, which tell the command to start its load */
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
	bool evicted, blocked;
	struct ft_events base;
	uint64_t base_blocks, base_cpu_ns, start;
};

int ft_profile_init(void);

/* The caller has set the trial's first three fields. Only the second step is timed. */
void ft_profile_prepare(struct ft_trial *trial, const struct ft_link *link);
void ft_profile_start(struct ft_trial *trial);
void ft_profile_end(const struct ft_trial *trial, const struct ft_link *link);

#endif
