/* SPDX-License-Identifier: GPL-2.0 */
/* How a part of the module plugs into loading, the device and netlink. */
#ifndef FT_FIXEDTIME_H
#define FT_FIXEDTIME_H

#include <linux/moduleparam.h>
#include <linux/types.h>

#include <fixedtime_abi.h>

#include "compat/compat.h"

struct ft_report;
struct ft_thread;
struct netlink_ext_ack;
struct vm_area_struct;

/**
 * struct ft_setting - a number that the administrator may change
 * @name: also the name of its module parameter, if it has one
 * @help: one line for "fixedtime settings"
 * @value: read it with READ_ONCE()
 * @min: the least valid value
 * @max: the greatest
 * @apply: if set, is called to change @value. It may sleep and refuse, and does its own locking.
 */
struct ft_setting {
	const char *name;
	const char *help;
	unsigned int *value;
	unsigned int min, max;
	int (*apply)(unsigned int value, struct netlink_ext_ack *extack);
};

/* Makes a variable a module parameter, and describes it as the setting VARIABLE_setting. */
#define FT_SETTING(variable, least, greatest, text)           \
	module_param(variable, uint, 0444);                   \
	MODULE_PARM_DESC(variable, text);                     \
	static const struct ft_setting variable##_setting = { \
		.name = #variable,                            \
		.help = text,                                 \
		.value = &(variable),                         \
		.min = least,                                 \
		.max = greatest,                              \
	}

/**
 * struct ft_subsystem - one part of the module; every member is optional
 * @init: called in the order of ft_subsystems[]
 * @exit: called in reverse order, with no descriptor open
 * @ioctl: returns -ENOIOCTLCMD for a command of another part
 * @mmap: returns -ENOIOCTLCMD for an offset of another part. mmap_lock is held.
 * @attach: the caller asks to be attached; it may sleep, and refuse. No lock is held.
 * @release: the descriptor has closed, attached or not. Any task may be running this.
 * @status: adds entries to "fixedtime status"
 * @settings: ends with NULL
 */
struct ft_subsystem {
	int (*init)(void);
	void (*exit)(void);
	int (*ioctl)(struct ft_thread *thread, unsigned int command, void __user *argument);
	int (*mmap)(struct ft_thread *thread, struct vm_area_struct *vma);
	int (*attach)(struct ft_thread *thread);
	void (*release)(struct ft_thread *thread);
	void (*status)(struct ft_report *report);
	const struct ft_setting *const *settings;
};

extern const struct ft_subsystem ft_cleanse_subsystem, ft_device_subsystem, ft_event_subsystem,
	ft_exclusive_subsystem, ft_hold_subsystem, ft_hook_subsystem, ft_nap_subsystem,
	ft_netlink_subsystem, ft_quota_subsystem, ft_random_subsystem, ft_account_subsystem,
	ft_taint_subsystem, ft_thread_subsystem, ft_attach_subsystem, ft_domain_subsystem,
	ft_colour_subsystem, ft_cluster_subsystem, ft_identity_subsystem;

/* Ends with NULL. Only through this table does a lower part reach a higher one. */
extern const struct ft_subsystem *const ft_subsystems[];

/* FIXEDTIME_FEATURE_*. Each part adds its own in its init, or takes away what it cannot serve. */
extern u64 ft_features;

/*
 * Reads an ioctl's structure of @size bytes, of which the caller must give at
 * least @least, and refuses flags outside @flags. ft_request_reply() writes
 * back as much of it as the caller has room for.
 */
int ft_request_read(void *request, size_t size, size_t least, u32 flags,
		    const void __user *argument);
int ft_request_read_bare(const void __user *argument);
int ft_request_reply(void __user *argument, const void *request, size_t size);

/* A dot in @name groups entries. A message that overflows fails as a whole. */
void ft_report_value(struct ft_report *report, const char *name, u64 value);
void ft_report_text(struct ft_report *report, const char *name, const char *text);
void ft_report_bits(struct ft_report *report, const char *name, const unsigned long *bitmap,
		    unsigned int bits);

#endif
