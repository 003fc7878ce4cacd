/* SPDX-License-Identifier: MIT */
/* Times several ways of doing one piece of work, in turns, so that all meet the same noise. */
#ifndef INTERLEAVE_H
#define INTERLEAVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_METHODS 16

struct subject {
	const char *name;
	void (*set_up)(void);
	/* An input of class 0 or 1. It is drawn long before its call. */
	uintptr_t (*draw)(int kind);
	void (*work)(uintptr_t input);
	/* The library's own constant-time routine, if that is another one. */
	void (*twin)(uintptr_t input);
	bool is_hooked; /* and so protected by no call of the library */
};

struct call {
	uintptr_t input;
	uint8_t noise[8];
};

struct method {
	void (*run)(struct method *method, const struct call *call);
	/* Not timed. May be NULL. */
	uint64_t (*count_overtimes)(const struct method *method);
	void (*work)(uintptr_t input);
	struct fixed_time_interval *interval;
	uint64_t ticks; /* a baseline's budget */
	uint64_t overtimes;
	uint16_t ports[2]; /* by class */
	int peer; /* a socket to the process that takes this method's turns; or 0 */
};

/* A subject sets it in each call: whether that call ran a public step. */
extern bool took_public_step;

double ticks_per_ns(void);
uint64_t overtimes_of(const struct method *method);

/* Writes a row for each call to standard output, as sampling.py reads them. */
void interleave(struct method *methods, int count, uintptr_t (*draw_input)(int kind),
		double seconds);

/* The other end of a method's @peer, which is standard input: takes each turn that it is given. */
void serve_turns(struct method *method, uintptr_t (*draw_input)(int kind));

#endif
