/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/* The generic netlink family for status, settings and events. All of it needs CAP_NET_ADMIN. */
#ifndef _UAPI_FIXEDTIME_NETLINK_H
#define _UAPI_FIXEDTIME_NETLINK_H

#define FIXEDTIME_GENL_NAME "fixedtime"
#define FIXEDTIME_GENL_VERSION 1

/*
 * Every message from the kernel is a run of FIXEDTIME_A_ENTRY. Entries name
 * themselves, so an old client can show what a newer module adds.
 */
enum fixedtime_command {
	FIXEDTIME_CMD_UNSPEC,
	FIXEDTIME_CMD_STATUS,
	FIXEDTIME_CMD_SETTINGS,
	FIXEDTIME_CMD_SET, /* takes a bare NAME and VALUE */
	FIXEDTIME_CMD_EVENT, /* from the kernel only */
	FIXEDTIME_CMD_SUBSCRIBE, /* sends events to this socket until it closes */
};

enum fixedtime_attribute {
	FIXEDTIME_A_UNSPEC,
	FIXEDTIME_A_PAD,
	FIXEDTIME_A_ENTRY, /* nest: NAME, then VALUE, TEXT or LIST; a setting has four more */
	FIXEDTIME_A_NAME, /* string; dots group related entries */
	FIXEDTIME_A_VALUE, /* u64 */
	FIXEDTIME_A_TEXT, /* string; in a setting, its description */
	FIXEDTIME_A_LIST, /* array of u32 */
	FIXEDTIME_A_MIN, /* u64 */
	FIXEDTIME_A_MAX, /* u64 */
	FIXEDTIME_A_COUNT
};

#endif
