/* SPDX-License-Identifier: MIT */
/* libfixedtime: make a span of code take a time that does not depend on its secrets. */
#ifndef FIXEDTIME_H
#define FIXEDTIME_H

#include <stddef.h>
#include <stdint.h>

#include "fixedtime_colour.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Hidden: how long the work between begin and end took, as long as it fits
 * the budget. Public: the interval, its budget, the length passed to
 * fixed_time_begin_length(), interrupts and waits for a CPU, the rung on
 * which the call ends, and whatever the work itself sends, writes or returns.
 * Work that keeps overrunning raises the budget of later calls for a while.
 *
 * Calls return 0 or a negative errno value, leave errno alone, and are safe
 * in threads and after fork(). fixed_time_error() explains a failure. When
 * a begin fails no interval is open: do not run the work.
 */

/* Opaque; shared between threads; lives until exit. */
struct fixed_time_interval;

enum fixed_time_level {
	FIXED_TIME_LEVEL_ANY, /* as a requirement: isolation if possible, else padding */
	FIXED_TIME_LEVEL_PADDING,
	FIXED_TIME_LEVEL_ISOLATION,
	FIXED_TIME_LEVEL_EXCLUSIVE,
};

enum fixed_time_wait {
	FIXED_TIME_WAIT_SPIN,
	FIXED_TIME_WAIT_SLEEP, /* hides latency from remote observers only */
};

enum fixed_time_stalls {
	FIXED_TIME_STALLS_DEFAULT, /* credit, or absorb with FIXED_TIME_WAIT_SLEEP */
	FIXED_TIME_STALLS_CREDIT, /* waiting for a CPU extends the deadline, until a call blocks */
	FIXED_TIME_STALLS_ABSORB, /* the wall clock alone: the budget must hold the stalls too */
};

enum fixed_time_mode {
	FIXED_TIME_MODE_PAD,
	FIXED_TIME_MODE_WARM, /* two exit times; for table ciphers and remote observers */
	FIXED_TIME_MODE_TRANSACTIONAL, /* needs RTM, and fixed_time_call() */
	FIXED_TIME_MODE_CONSTANT_TRACE, /* for code that has passed "fixedtime audit" */
};

/* Bits of fixed_time_options.flags. */
#define FIXED_TIME_REFUSE_BLOCKING (1U << 0) /* blocking = refuse */
#define FIXED_TIME_CLEANSE_EAGERLY (1U << 1) /* cleanse = eager */
#define FIXED_TIME_PIN_THREAD (1U << 2) /* pin = thread */
#define FIXED_TIME_PIN_CALL (1U << 3) /* pin = call */
#define FIXED_TIME_KEEP_BUDGET (1U << 4) /* rise = no */

/* The policy file's keys, for an interval made in code. Zero selects a default. */
struct fixed_time_options {
	uint32_t size; /* sizeof(struct fixed_time_options) */
	uint32_t flags;
	uint64_t budget_ns; /* required */
	uint64_t per_unit_ns; /* added for each unit of the public length */
	uint64_t penalty_ns; /* added for each interrupt */
	uint64_t refill_ns; /* added for each preemption, beside its duration */
	uint64_t max_overtimes; /* refuse service after this many; 0 never refuses */
	uint32_t wait; /* enum fixed_time_wait */
	uint32_t require; /* enum fixed_time_level */
	uint32_t mode; /* enum fixed_time_mode */
	uint32_t attempts; /* transactional: the most transactions for one call */
	uint64_t arena; /* transactional: the bytes that fixed_time_alloc() can give */
	uint64_t warm_budget_ns; /* warm: the time of a call that misses no cache; required */
	uint64_t watchdog_ns; /* constant-trace: CPU time past the budget that ends the process */
	uint64_t stalls; /* enum fixed_time_stalls */
};

enum fixed_time_abort {
	FIXED_TIME_ABORT_CONFLICT, /* another core touched the transaction's memory */
	FIXED_TIME_ABORT_CAPACITY, /* a line of it left the cache */
	FIXED_TIME_ABORT_EXPLICIT,
	FIXED_TIME_ABORT_OTHER, /* an interrupt, a fault or a system call */
	FIXED_TIME_ABORT_REASONS,
};

struct fixed_time_stats {
	uint32_t size; /* in: sizeof(struct fixed_time_stats) */
	uint32_t level; /* the lowest at which a call has run; ANY before the first */
	uint64_t calls;
	uint64_t overtimes;
	uint64_t violations; /* calls that blocked; counted from isolation up */
	uint64_t refusals;
	uint64_t slow_exits; /* warm: calls that did not end at the no-miss time */
	uint64_t aborts[FIXED_TIME_ABORT_REASONS];
	uint64_t overruns; /* the overtimes whose own work was too long; the rest met a stall */
	uint64_t stalls; /* enum fixed_time_stalls: the rule in force */
};

/*
 * Finds an interval of the policy file, or one created earlier.
 * -ENOENT: no such interval or file. -EINVAL: a bad policy, or no budget.
 * -EPERM: other users can write the file. -ENOTSUP: its level cannot be met.
 */
int fixed_time_lookup(const char *name, struct fixed_time_interval **out);

/* Creates an interval with no file. -EEXIST: the name is taken. */
int fixed_time_create(const char *name, const struct fixed_time_options *options,
		      struct fixed_time_interval **out);

/*
 * Opens the interval on this thread. Inside another one it only nests: the
 * outermost owns the deadline. -ENOTSUP: the required level cannot be met.
 * -ETIME: refused after too many overtimes, or inside one that was never ended.
 */
int fixed_time_begin(struct fixed_time_interval *interval);

/* Likewise, with budget + length * per_unit. -EOVERFLOW: that is over an hour. */
int fixed_time_begin_length(struct fixed_time_interval *interval, uint64_t length);

/*
 * Returns at the deadline. -EINVAL: this is not the thread's innermost open
 * interval. -EDEADLK: the work blocked under "blocking = refuse"; the call was
 * padded and is closed, but discard its result. -EIO: likewise, but a required
 * eager cleanse could not reach the module.
 */
int fixed_time_end(struct fixed_time_interval *interval);

/*
 * Begin, work(arg), end. The work does not run if the begin fails.
 * -EAGAIN: every transaction aborted, so the work has had no effect.
 * -EINVAL: the work left an interval open; the call was padded and closed it.
 */
int fixed_time_call(struct fixed_time_interval *interval, void (*work)(void *), void *arg);
int fixed_time_call_length(struct fixed_time_interval *interval, uint64_t length,
			   void (*work)(void *), void *arg);

/*
 * A deferred pad, for event loops. The caller owns the ticket, and may move it or
 * hand it to another thread; it holds no resource. Any number can be open at once.
 * Times are nanoseconds of CLOCK_MONOTONIC, and no stall extends a deadline.
 */
struct fixed_time_ticket {
	uint64_t opaque[32];
};

/*
 * Starts the clock, with budget + length * per_unit. Fails as a begin does, and
 * with -ENOTSUP if the interval asks for more than padding by the wall clock.
 */
int fixed_time_ticket_take(struct fixed_time_interval *interval, uint64_t length,
			   struct fixed_time_ticket *ticket);

/* Ends the work, and gives the deadline as it now stands. Optional before a wait. */
int fixed_time_ticket_due(struct fixed_time_ticket *ticket, uint64_t *due_ns);

/*
 * Ends the work. If the deadline is within @spin_ns, spins and returns 0 at it: send
 * the reply. Otherwise returns -EAGAIN, with no message: call again at *@wake_ns. That
 * happens once for most tickets, and again if the budget has risen meanwhile.
 * -EINVAL: the ticket was never taken, or a wait has returned 0 already.
 */
int fixed_time_ticket_wait(struct fixed_time_ticket *ticket, uint64_t spin_ns, uint64_t *wake_ns);

/*
 * Declares memory, such as a lookup table, to be loaded into the cache before
 * the work and again inside the pad. It must stay readable until exit.
 * -ENOSPC: the interval has 16 regions already.
 */
int fixed_time_declare(struct fixed_time_interval *interval, const void *address, size_t size);

/* Likewise, for memory that a transaction writes. Other threads must not write it meanwhile. */
int fixed_time_declare_writable(struct fixed_time_interval *interval, void *address, size_t size);

/* Zeroed memory from a transaction's arena, wiped when the call ends. NULL if there is no room. */
void *fixed_time_alloc(size_t size);

/* This process's counters for the interval. */
int fixed_time_get_stats(const struct fixed_time_interval *interval, struct fixed_time_stats *out);

/* The cause and the mend of this thread's latest failure; valid until its next call. */
const char *fixed_time_error(void);

#ifdef __cplusplus
}
#endif

#include "fixedtime_attribute.h"
#include "fixedtime_scope.h"

#endif
