/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* The page colouring ioctls of /dev/fixedtime. */
#ifndef _UAPI_FIXEDTIME_COLOUR_ABI_H
#define _UAPI_FIXEDTIME_COLOUR_ABI_H

#include "fixedtime_abi.h"

/* The kernel has all that colouring needs. An administrator must still reserve colours. */
#define FIXEDTIME_FEATURE_COLOURS (1ULL << 16) /* colours can be reserved */

/*
 * "User" here means the caller's security domain; docs/caches.md defines it.
 * Each ioctl here can fail with:
 *
 *   EOPNOTSUPP  the feature is off, or kprobes are disarmed
 *   ENODEV      no colour is reserved
 *   EUSERS      every reserved colour belongs to another user
 *   EXDEV       a huge-page pool exists; it spans every colour
 *
 * Those that take pages can also fail with:
 *
 *   ENOSPC      the user's colours have too few free pages
 */

/* What the caller's user has, or would get now. Asking takes nothing. */
struct fixedtime_colour_query {
	__u32 size;
	__u32 flags;
	__u32 total; /* out: a page's colour is its frame number modulo this */
	__u32 colours; /* out: how many of them are the user's */
	__u64 free_pages; /* out: on those colours */
};

/*
 * Maps zeroed, locked, private memory on the user's colours; munmap() gives it
 * back. A forked child's copies are on the same colours. If there is no page
 * left for such a copy, the writer gets SIGBUS.
 *
 *   EAGAIN, EPERM  RLIMIT_MEMLOCK is too small
 */
struct fixedtime_colour_region {
	__u32 size;
	__u32 flags;
	__u64 length;
	__u64 address; /* out */
};

/*
 * Moves every private page of the attached caller's process onto the user's
 * colours. Later pages, and those of forked children, are coloured as they are
 * touched. Should one ever not be, fixedtime_counters.broken rises in every
 * thread. The caller should lock its memory afterwards.
 *
 *   EBUSY  the page at @address will not move: it is pinned, or part of a large folio
 *   EIO    the process has already had a page off colour
 */
struct fixedtime_colour_remap {
	__u32 size;
	__u32 flags;
	__u64 address; /* out, with EBUSY */
};

#define FIXEDTIME_IOC_COLOUR_QUERY FIXEDTIME_IOC(0x20) /* struct fixedtime_colour_query */
#define FIXEDTIME_IOC_COLOUR_REGION FIXEDTIME_IOC(0x21) /* struct fixedtime_colour_region */
#define FIXEDTIME_IOC_COLOUR_REMAP FIXEDTIME_IOC(0x22) /* struct fixedtime_colour_remap */

#endif
