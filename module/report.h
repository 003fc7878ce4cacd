/* SPDX-License-Identifier: GPL-2.0 */
/* Whole messages of entries. fixedtime.h has the calls that add one entry. */
#ifndef FT_REPORT_H
#define FT_REPORT_H

#include "fixedtime.h"

struct genl_family;

typedef void ft_describe_t(struct ft_report *report, const void *data);

void ft_report_setting(struct ft_report *report, const struct ft_setting *setting);

/* A message of at most @size bytes, or an error pointer. May sleep. */
struct sk_buff *ft_report_compose(const struct genl_family *family, size_t size, u32 port,
				  u32 sequence, u8 command, ft_describe_t *describe,
				  const void *data);

#endif
