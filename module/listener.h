/* SPDX-License-Identifier: GPL-2.0 */
/* The administrators who listen for events. */
#ifndef FT_LISTENER_H
#define FT_LISTENER_H

#include "report.h"

struct genl_info;
struct sk_buff;

int ft_listener_start(const struct genl_family *family);
void ft_listener_stop(void);
int ft_listener_subscribe(struct sk_buff *request, struct genl_info *info);
bool ft_listener_any(void);

/* May sleep. */
int ft_listener_broadcast(ft_describe_t *describe, const void *data);

#endif
