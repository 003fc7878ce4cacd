/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* The ioctls and shared pages of /dev/fixedtime. */
#ifndef _UAPI_FIXEDTIME_ABI_H
#define _UAPI_FIXEDTIME_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define FIXEDTIME_DEVICE "/dev/fixedtime"

/* Changes only if old programs can no longer work. Additions get a feature bit. */
#define FIXEDTIME_ABI_VERSION 1

#define FIXEDTIME_FEATURE_COUNTERS (1ULL << 0) /* threads can attach, and get their counters */
#define FIXEDTIME_FEATURE_CLEANSE (1ULL << 1) /* cores are cleansed */
#define FIXEDTIME_FEATURE_RANDOM (1ULL << 2) /* RANDOM and KEYSTREAM work */
#define FIXEDTIME_FEATURE_HOLD_SIGNALS (1ULL << 3) /* fatal signals and stops await the deadline */
#define FIXEDTIME_FEATURE_HOLD_EXITS (1ULL << 4) /* exits await the deadline */
#define FIXEDTIME_FEATURE_SLEEP (1ULL << 5) /* holds sleep, and cleansing has a quota */
#define FIXEDTIME_FEATURE_EXCLUSIVE (1ULL << 6) /* EXCLUSIVE works */
#define FIXEDTIME_FEATURE_FAULTS (1ULL << 7) /* fixedtime_counters.faults counts */
/* Bits 16 and up, ioctls 0x20 and up and mmap() offsets 0x100000 and up are page colouring's. */

/* mmap() offsets of an attached descriptor. Neither page survives fork(). */
#define FIXEDTIME_PAGE_SIZE 4096
#define FIXEDTIME_MMAP_COUNTERS 0x0000 /* PROT_READ, MAP_SHARED */
#define FIXEDTIME_MMAP_CONTROL 0x1000 /* PROT_READ | PROT_WRITE, MAP_SHARED */

#define FIXEDTIME_NAME_SIZE 64
#define FIXEDTIME_RANDOM_MAX 4096

/*
 * The kernel writes every field, and only while the attached thread is not
 * running in user mode; the thread reads them. Each is one aligned store and
 * never decreases. A reader that finds @sequence unchanged after reading the
 * others has a consistent set.
 */
struct fixedtime_counters {
	__u64 sequence; /* changes with any of the others */
	__u64 interrupts; /* hardware interrupts and IPIs taken while running */
	__u64 nmis;
	__u64 preemptions; /* switched out while runnable, and not by its own choice */
	__u64 preempted_ns; /* time off the CPU after those, cleansing included */
	__u64 blocks; /* voluntary switches: sleeping, waiting, yielding */
	__u64 faults;
	__u64 migrations;
	__u64 broken; /* nonzero once a promise made to this thread has failed */
};

/* Values of fixedtime_control.phase. */
#define FIXEDTIME_PHASE_OUTSIDE 0
#define FIXEDTIME_PHASE_WORK 1 /* blocking now is a violation */
#define FIXEDTIME_PHASE_PAD 2 /* waiting for the deadline; may sleep */

/* Values of fixedtime_control.clock. */
#define FIXEDTIME_CLOCK_TSC 0
#define FIXEDTIME_CLOCK_MONOTONIC 1

/* Bit of fixedtime_control.flags, which the kernel does not read. */
#define FIXEDTIME_CONTROL_NO_EXTENSION (1U << 0) /* unused */

/* Interrupts and NMIs past this many in one interval earn nothing, so that a storm ends. */
#define FIXEDTIME_MAX_CHARGED_INTERRUPTS 4096

/*
 * The attached thread writes with plain aligned stores, @phase last on entry.
 * The kernel reads each field once for each use and trusts none. It never reads
 * those marked unused, so a program need not write them.
 *
 * The thread works out its own deadline; docs/abi.md has the formula. The kernel
 * holds a crash until the next of start + (budget_ns << r), for r from 0.
 */
struct fixedtime_control {
	__u32 phase; /* FIXEDTIME_PHASE_* */
	__u32 clock; /* FIXEDTIME_CLOCK_*: the unit of @start */
	__u64 entries; /* raised on each entry; a change taints the core */
	__u64 start;
	__u64 budget_ns;
	__u64 penalty_ns; /* unused */
	__u64 refill_ns; /* unused */
	__u64 base_interrupts; /* unused */
	__u64 base_preemptions; /* unused */
	__u64 base_preempted_ns; /* unused */
	__u64 overtimes; /* raised once for each late call; becomes an event */
	__u32 flags; /* unused */
	__u32 reserved; /* unused */
	char name[FIXEDTIME_NAME_SIZE]; /* of the latest interval, for events */
	__u64 overruns; /* raised before @overtimes, if the call's own work was too long */
};

/*
 * Every ioctl takes a structure that opens with its own size and with flags,
 * which must be 0 unless it defines some. A larger structure is accepted if
 * the bytes that the kernel does not know are zero.
 */
struct fixedtime_request {
	__u32 size;
	__u32 flags;
};

struct fixedtime_info {
	__u32 size;
	__u32 flags;
	__u32 abi_version; /* out */
	__u32 reserved; /* must be 0 */
	__u64 features; /* out: FIXEDTIME_FEATURE_* */
	__u64 signal_hold_cap_ns; /* out: the longest hold of a crash or a stop */
	__u64 exit_hold_cap_ns; /* out: the longest hold of an exit */
	__u64 cleanse_ns; /* out: the padded length of a cleanse */
};

struct fixedtime_random {
	__u32 size;
	__u32 flags;
	__u64 buffer; /* address to fill */
	__u64 length; /* at most FIXEDTIME_RANDOM_MAX */
};

/* ChaCha20's key stream for a given key, so that the generator can be checked. */
struct fixedtime_keystream {
	struct fixedtime_random output; /* its size is that of the whole structure */
	__u8 key[32];
	__u32 counter;
	__u8 nonce[12];
};

/* Bit of fixedtime_exclusive.flags: give back what the descriptor holds. */
#define FIXEDTIME_EXCLUSIVE_RELEASE (1U << 0)

/* Bits of fixedtime_exclusive.held. */
#define FIXEDTIME_HELD_IDLE (1U << 0) /* the CPU stays out of idle states */
#define FIXEDTIME_HELD_FREQUENCY (1U << 1) /* absent if the CPU has no frequency driver */

/*
 * Holds the idle state and frequency of the one CPU that the attached thread
 * is pinned to, until it is released or the descriptor closes. Running on any
 * other CPU meanwhile raises fixedtime_counters.broken. So does an SMT sibling
 * that comes online; with one online already, the request fails with EXDEV.
 */
struct fixedtime_exclusive {
	__u32 size;
	__u32 flags;
	__u32 cpu; /* out */
	__u32 held; /* out: FIXEDTIME_HELD_* */
};

/*
 * ATTACH binds the descriptor to the calling thread. TAINT has this core cleansed
 * before another domain runs, and CLEANSE cleanses it now.
 *
 * The numbers encode the common header alone, so that structures can grow.
 */
#define FIXEDTIME_IOC(nr) _IOWR(0xF7, nr, struct fixedtime_request)

#define FIXEDTIME_IOC_INFO FIXEDTIME_IOC(0) /* struct fixedtime_info */
#define FIXEDTIME_IOC_ATTACH FIXEDTIME_IOC(1) /* struct fixedtime_request */
#define FIXEDTIME_IOC_TAINT FIXEDTIME_IOC(2) /* struct fixedtime_request */
#define FIXEDTIME_IOC_CLEANSE FIXEDTIME_IOC(3) /* struct fixedtime_request */
#define FIXEDTIME_IOC_RANDOM FIXEDTIME_IOC(4) /* struct fixedtime_random */
#define FIXEDTIME_IOC_KEYSTREAM FIXEDTIME_IOC(5) /* struct fixedtime_keystream */
#define FIXEDTIME_IOC_EXCLUSIVE FIXEDTIME_IOC(6) /* struct fixedtime_exclusive */

#endif
