/* SPDX-License-Identifier: MIT */
/* libfixedtime-admin: the client of the module's netlink family. Private to the project. */
#ifndef FT_ADMIN_H
#define FT_ADMIN_H

#include <stddef.h>
#include <stdint.h>

/*
 * Calls return 0 or a negative errno value. -EPERM: no CAP_NET_ADMIN.
 * One connection serves one thread, for either requests or events.
 */
struct ft_admin;

/* Valid during the visit. A setting has a value, bounds, and its description as the text. */
struct ft_admin_entry {
	const char *name;
	const char *text; /* or NULL */
	const uint32_t *list; /* or NULL */
	size_t list_length;
	uint64_t value, min, max;
};

typedef void ft_admin_visit(const struct ft_admin_entry *entry, void *data);

/* -ENOENT: the module is not loaded, or this is not the first network namespace. */
int ft_admin_open(struct ft_admin **out);
void ft_admin_close(struct ft_admin *admin);

int ft_admin_status(struct ft_admin *admin, ft_admin_visit *visit, void *data);
int ft_admin_settings(struct ft_admin *admin, ft_admin_visit *visit, void *data);

/* -ENOKEY: no such setting. -ERANGE: the value is outside its bounds. */
int ft_admin_set(struct ft_admin *admin, const char *name, uint64_t value);

/* What the module said of the latest failure; may be empty. */
const char *ft_admin_error(const struct ft_admin *admin);

/* Returns a descriptor that polls readable when an event waits. */
int ft_admin_subscribe(struct ft_admin *admin);

/* Waits for one event and visits its entries. -ENOBUFS: some were lost; call again. */
int ft_admin_receive(struct ft_admin *admin, ft_admin_visit *visit, void *data);

#endif
