/* SPDX-License-Identifier: MIT */
/* What libfixedtime exports to the project's own parts. Not installed, and not stable. */
#ifndef FIXEDTIME_PRIVATE_H
#define FIXEDTIME_PRIVATE_H

#include <fixedtime.h>
#include <stdbool.h>
#include <stdlib.h>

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

/* Whether a ticket can honour these settings, which are by enum ft_key. */
int ft_ticket_check(const char *name, const uint64_t *value);

/*
 * For a ticket whose work has not ended: call it again at *@wake_ns. A miss then raises the
 * budget as it happens, and so takes in every ticket that is open.
 */
int ft_ticket_watch(struct fixed_time_ticket *ticket, uint64_t *wake_ns);

/*
 * For a ticket that has just been taken: its budget counts from @arrived_ns, by CLOCK_MONOTONIC,
 * as far as its headroom goes. A time in the future changes nothing.
 */
void ft_ticket_backdate(struct fixed_time_ticket *ticket, uint64_t arrived_ns);

/*
 * For a ticket that has just been spent: its deadline by CLOCK_MONOTONIC, or now if that is sooner.
 * This allows for backdating, unlike fixed_time_ticket_due(), which counts a budget from the take.
 */
uint64_t ft_ticket_deadline(const struct fixed_time_ticket *ticket);

/* A kind of private key is named like RSA-2048, in these letters. */
#define FT_KIND_SIZE 32
#define FT_KIND_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

/* The public steps of a call with a kind of key. */
enum ft_key_step { FT_KEY_NO_STEP, FT_KEY_RENEWAL, FT_KEY_FIRST_USE, FT_KEY_STEPS };

/* Prints "fixedtime: " and the message, while descriptor 2 is the file that it was at the start. */
void ft_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define ft_die(...) (ft_warn(__VA_ARGS__), abort())

/* Gives each later message to @log instead, with no prefix and no newline. */
void ft_log_to(void (*log)(const char *line));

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
