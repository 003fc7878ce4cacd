/* SPDX-License-Identifier: MIT */
/*
 * The process's counters, in a memfd named "fixedtime-status". Other processes
 * reach it through /proc, which admits only the owner and root, and it goes
 * when the process does. scripts/layouts.py gives these structures to Python.
 */
#ifndef FT_STATUS_H
#define FT_STATUS_H

#include <limits.h>
#include <stdatomic.h>

#include "core/base/error.h"
#include "core/kernel/tree.h"
#include "core/pad/span.h"
#include "core/policy/settings.h"

#define FT_STATUS_MAGIC 0x3230746174737466 /* "ftstat02" */
#define FT_STATUS_SHARDS 8

struct ft_status_interval {
	char name[FT_NAME_SIZE];
	_Atomic uint64_t budget_ns;
	_Atomic uint64_t level; /* the lowest at which a call has run */
	_Atomic uint64_t overtimes;
	_Atomic uint64_t violations;
	_Atomic uint64_t refusals;
	_Atomic uint64_t slow_exits;
	_Atomic uint64_t aborts[FIXED_TIME_ABORT_REASONS];
	_Atomic uint64_t rule; /* enum ft_stall_rule, of the latest call */
	_Atomic uint64_t overruns; /* the overtimes whose own work was too long; the rest stalled */
	_Atomic uint64_t highest_rung; /* that a late call has reached */
	_Atomic uint64_t unheld; /* replies that may have left before the pad */

	/* The rise as of this process's latest call, until ft_status_refresh() has seen a copy. */
	_Atomic uint64_t rungs, raises;
	uint64_t budget_now_ns; /* of the size class that stands highest; set in the copy only */
	uint64_t slot; /* in the tree's table */
};

struct ft_hook_table {
	_Atomic uint64_t count;
	struct ft_hook_record {
		char section[FT_NAME_SIZE];
		char target[208];
		char build_id[44];
		_Atomic uint32_t state; /* enum ft_hook_state, written last */
	} records[FT_MAX_HOOKS];
};

struct ft_status {
	uint64_t magic;
	uint32_t profiling;
	_Atomic uint32_t level; /* the lowest that a thread has found */
	_Atomic uint64_t interval_count;
	char policy[PATH_MAX];
	char reload_error[FT_ERROR_SIZE];
	struct ft_status_interval intervals[FT_MAX_INTERVALS];
	/* Threads spread over the shards, so that they do not fight for a cache line. */
	_Atomic uint64_t calls[FT_STATUS_SHARDS][FT_MAX_INTERVALS];
	struct ft_hook_table hooks;
	uint64_t policy_hash; /* with @tree_id, names the table that the sections share */
	int64_t tree_id;
};

extern struct ft_status *ft_status;

static inline struct ft_status_interval *ft_counters_of(const struct fixed_time_interval *interval)
{
	return &ft_status->intervals[interval->index];
}

static inline void ft_status_note_rule(const struct fixed_time_interval *interval,
				       enum ft_stall_rule rule)
{
	if (ft_counters_of(interval)->rule != rule)
		ft_counters_of(interval)->rule = rule;
}

int ft_status_init(void);

/* Gives a forked child a page of its own, with zeroed counters. */
void ft_status_fork(void);

void ft_status_add(const struct fixed_time_interval *interval, const struct ft_tree *tree);

/* For "fixedtime status": brings the rises in a copy of any process's page up to date. */
void ft_status_refresh(struct ft_status *copy);

uint64_t ft_status_calls(size_t index);

/* Adds a hook to a table, or updates the record of the same @target. */
void ft_hook_table_note(struct ft_hook_table *table, const char *section, const char *target,
			enum ft_hook_state state, const char *build_id);

void ft_status_count_call(const struct fixed_time_interval *interval, unsigned int shard,
			  enum fixed_time_level level);

/* The report() of every plan that pads. */
void ft_status_report(const struct ft_span *span, enum ft_news news);

#endif
