/* SPDX-License-Identifier: MIT */
/*
 * Under "fixedtime profile" the policy's intervals are timed, not padded. The
 * command makes the file that FIXEDTIME_PROFILE names, and every process of the
 * run appends to it. scripts/layouts.py gives these structures to Python.
 */
#ifndef FT_PROFILE_H
#define FT_PROFILE_H

#include "status.h"

#define FT_PROFILE_MAGIC 0x3430666f72707466 /* "ftprof04" */
#define FT_PROFILE_KINDS 255

/* Shorter gaps between two readings of the clock are cache misses, not stalls. */
#define FT_MIN_STALL_NS 1000

struct ft_sample {
	uint64_t ns;
	uint64_t away_ns; /* the part of @ns for which the thread was off its CPU */
	uint64_t length;
	uint32_t stalled_ns; /* what a spin of the same length lost, and would earn nothing for */
	uint32_t reading_ns; /* of the thread's usage, which a padded call reads twice */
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

/* What a sample says of its call, by its place in the span's @profile_tags. */
enum ft_tag { FT_TAG_EVICTED, FT_TAG_KIND, FT_TAG_KEY_STEP, FT_TAG_IS_STEP };

int ft_profile_init(void);

/* The number of a kind of key; 0 if there are too many. */
uint8_t ft_profile_kind(const char *name);

/* The report() of every plan that profiles. It records a sample. */
void ft_profile_report(const struct ft_span *span, enum ft_news news);

/* A public step is timed by a span of its own, and is left out of the one around it. */
void ft_profile_begin_step(struct ft_span *step, const struct ft_plan *plan, uint64_t length,
			   struct ft_link_page *page);
void ft_profile_end_step(struct ft_span *step, struct ft_span *outer);

#endif
