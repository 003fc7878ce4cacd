/* SPDX-License-Identifier: GPL-2.0 */
/* Sends to the administrators who listen for events. */
#ifndef FT_NETLINK_H
#define FT_NETLINK_H

#include "fixedtime.h"

typedef void ft_describe_t(struct ft_report *report, const void *data);

bool ft_netlink_has_listeners(void);

/* May sleep. */
int ft_netlink_broadcast(ft_describe_t *describe, const void *data);

#endif
