/* SPDX-License-Identifier: MIT */
/* What libfixedtime exports to the project's own parts. Not installed, and not stable. */
#ifndef FIXEDTIME_PRIVATE_H
#define FIXEDTIME_PRIVATE_H

#include <fixedtime.h>
#include <stdbool.h>

/* One "hook =" or "preset =" line. Strings and the array live until exit. */
struct ft_hook {
	const char *section;
	const char *text; /* the value as written */
	unsigned int line;
	bool is_preset;
	bool until_reply;
	unsigned int length_arg; /* "length = argN" gives N; 0 without one */
	unsigned int unless_null_arg; /* "skip = argN == NULL" gives N; 0 without one */
};

/* Loads the process's policy, if need be, and lists its hooks in file order. */
int ft_policy_hooks(const struct ft_hook **hooks, size_t *count, const char **path);

/*
 * Checks a policy and visits it in canonical form: each section with a NULL
 * @key, then its keys. @line is 0 for a default. If the policy is bad, visits
 * nothing and returns a negative errno with fixed_time_error() set.
 */
typedef void ft_policy_visitor(const char *section, const char *key, const char *value,
			       unsigned int line);
int ft_policy_walk(const char *path, bool need_budgets, ft_policy_visitor *visit);

enum ft_hook_state { FT_HOOK_PENDING = 1, FT_HOOK_LIVE };

/* Shows a hook in "fixedtime status". A second call with the same @target updates it. */
void ft_status_hook(const char *section, const char *target, enum ft_hook_state state,
		    const char *build_id);

/* For interpreters: fixed_time_begin_length() and fixed_time_end(), with a sweep. See runtime.c. */
int ft_swept_begin(struct fixed_time_interval *interval, uint64_t length);
int ft_swept_end(struct fixed_time_interval *interval);

/*
 * fixed_time_end() in two halves, for a caller with code of its own to run between
 * them. @caller, unless NULL, is where the second will return to. The second
 * keeps every register, and does nothing unless the first has padded.
 */
int ft_interval_settle(struct fixed_time_interval *interval, const void *caller);
void ft_stages_run(void);

/* Ends the work and returns shortly before the deadline. fixed_time_end() must follow. */
void ft_rehearse_end(const struct fixed_time_interval *interval);

/*
 * For a runtime that waits in its own event loop. The first ends the work, climbs
 * the ladder if that was late, and gives the time to the deadline; or 0 if no pad
 * of this interval follows. After the wait, the second forgives a late wake-up,
 * and leaves at least @lead_ns for the way to fixed_time_end().
 */
uint64_t ft_interval_left_ns(const struct fixed_time_interval *interval);
void ft_interval_excuse(uint64_t lead_ns);

/* Counts this thread's open call as one that has blocked. */
void ft_interval_blocked(void);

/*
 * Moves this thread's open intervals into @state, which has FT_PARKED_SIZE bytes
 * aligned for a pointer, and leaves the thread with none. Their deadline keeps
 * running. A coroutine parks, which counts as blocking; a signal handler interrupts.
 */
#define FT_PARKED_SIZE 896
size_t ft_parked_size(void);
void ft_interval_park(void *state);
void ft_interval_interrupt(void *state);

/* Puts them back, on a thread that has none open. */
void ft_interval_resume(const void *state);

/*
 * Ends @interval, if it is open, for a jump that may have come from a signal handler
 * anywhere in its begin or end. Unless the begin had returned, there is nothing to pad.
 */
int ft_interval_cut(struct fixed_time_interval *interval, bool has_begun);

/* A kind of private key is named like RSA-2048, in these letters. */
#define FT_KIND_SIZE 32
#define FT_KIND_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

/* Whether a call that began now would use its kind of key. */
bool ft_interval_is_keyed(const struct fixed_time_interval *interval);

/* fixed_time_begin(), with the budget that key_budgets gives @kind. */
int ft_interval_begin_keyed(struct fixed_time_interval *interval, const char *kind);

/* Adds a step's budget to the open call, if that began with a kind. */
enum ft_key_step { FT_KEY_NO_STEP, FT_KEY_RENEWAL, FT_KEY_FIRST_USE, FT_KEY_STEPS };
void ft_interval_key_step(enum ft_key_step step);

/* Prints "fixedtime: " and the message with write(2), and aborts. */
void ft_die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* The calling thread's level when nothing is required; fixed_time_error() says why not higher. */
int ft_probe_level(void);

/* 0 if transactions commit on this CPU; fixed_time_error() says why not. */
int ft_probe_rtm(void);

/* "tsc" or "monotonic". */
const char *ft_probe_clock(void);

/*
 * Spins for @duration_ns and stores the length of each stall that one
 * interrupt explains, or of every stall if the module is absent. Returns how
 * many it stored.
 */
size_t ft_probe_stalls(uint64_t duration_ns, uint64_t *stalls_ns, size_t capacity);

#endif
