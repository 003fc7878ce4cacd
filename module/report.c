// SPDX-License-Identifier: GPL-2.0
/* Writes named entries into a netlink message. */
#include <net/genetlink.h>

#include <fixedtime_netlink.h>

#include "report.h"

struct ft_report {
	struct sk_buff *message;
	bool overflowed;
};

static struct nlattr *ft_entry_start(struct ft_report *report, const char *name)
{
	struct nlattr *entry = nla_nest_start(report->message, FIXEDTIME_A_ENTRY);

	if (!entry || nla_put_string(report->message, FIXEDTIME_A_NAME, name))
		report->overflowed = true;
	return entry;
}

static void ft_entry_end(struct ft_report *report, struct nlattr *entry)
{
	if (entry)
		nla_nest_end(report->message, entry);
}

static void ft_entry_number(struct ft_report *report, int type, u64 value)
{
	if (nla_put_u64_64bit(report->message, type, value, FIXEDTIME_A_PAD))
		report->overflowed = true;
}

static void ft_entry_text(struct ft_report *report, const char *text)
{
	if (nla_put_string(report->message, FIXEDTIME_A_TEXT, text))
		report->overflowed = true;
}

void ft_report_value(struct ft_report *report, const char *name, u64 value)
{
	struct nlattr *entry = ft_entry_start(report, name);

	ft_entry_number(report, FIXEDTIME_A_VALUE, value);
	ft_entry_end(report, entry);
}

void ft_report_text(struct ft_report *report, const char *name, const char *text)
{
	struct nlattr *entry = ft_entry_start(report, name);

	ft_entry_text(report, text);
	ft_entry_end(report, entry);
}

/* @bitmap must not change meanwhile. */
void ft_report_bits(struct ft_report *report, const char *name, const unsigned long *bitmap,
		    unsigned int bits)
{
	struct nlattr *entry = ft_entry_start(report, name), *list;
	unsigned int count = bitmap_weight(bitmap, bits), bit = 0;

	list = nla_reserve(report->message, FIXEDTIME_A_LIST, count * sizeof(u32));
	if (!list)
		report->overflowed = true;
	for (unsigned int i = 0; list && i < count; i++, bit++) {
		bit = find_next_bit(bitmap, bits, bit);
		((u32 *)nla_data(list))[i] = bit;
	}
	ft_entry_end(report, entry);
}

void ft_report_setting(struct ft_report *report, const struct ft_setting *setting)
{
	struct nlattr *entry = ft_entry_start(report, setting->name);

	ft_entry_number(report, FIXEDTIME_A_VALUE, READ_ONCE(*setting->value));
	ft_entry_number(report, FIXEDTIME_A_MIN, setting->min);
	ft_entry_number(report, FIXEDTIME_A_MAX, setting->max);
	ft_entry_text(report, setting->help);
	ft_entry_end(report, entry);
}

struct sk_buff *ft_report_compose(const struct genl_family *family, size_t size, u32 port,
				  u32 sequence, u8 command, ft_describe_t *describe,
				  const void *data)
{
	struct ft_report report = { .message = genlmsg_new(size, GFP_KERNEL) };
	void *header;

	if (!report.message)
		return ERR_PTR(-ENOMEM);
	header = genlmsg_put(report.message, port, sequence, family, 0, command);
	describe(&report, data);
	if (!header || report.overflowed) {
		nlmsg_free(report.message);
		return ERR_PTR(-EMSGSIZE);
	}
	genlmsg_end(report.message, header);
	return report.message;
}
