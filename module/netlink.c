// SPDX-License-Identifier: GPL-2.0
/* The generic netlink family: status, settings and events. */
#include <linux/module.h>
#include <linux/sizes.h>
#include <net/genetlink.h>

#include <fixedtime_netlink.h>

#include "event.h"
#include "netlink.h"

#define FT_REPLY_SIZE SZ_16K
#define FT_EVENT_SIZE 512

struct ft_report {
	struct sk_buff *message;
	bool overflowed;
};

static struct genl_family ft_family;

/*
 * The ports that events go to. A multicast group would not do: on Linux 6.1
 * anyone may join it before the module loads, and stays a member afterwards.
 */
static u32 ft_listeners[32];
static unsigned int ft_listener_count;
static DEFINE_MUTEX(ft_listeners_lock);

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

static struct sk_buff *ft_netlink_compose(size_t size, u32 port, u32 sequence, u8 command,
					  ft_describe_t *describe, const void *data)
{
	struct ft_report report = { .message = genlmsg_new(size, GFP_KERNEL) };
	void *header;

	if (!report.message)
		return ERR_PTR(-ENOMEM);
	header = genlmsg_put(report.message, port, sequence, &ft_family, 0, command);
	describe(&report, data);
	if (!header || report.overflowed) {
		nlmsg_free(report.message);
		return ERR_PTR(-EMSGSIZE);
	}
	genlmsg_end(report.message, header);
	return report.message;
}

static int ft_netlink_reply(struct genl_info *info, ft_describe_t *describe)
{
	struct sk_buff *reply = ft_netlink_compose(FT_REPLY_SIZE, info->snd_portid, info->snd_seq,
						   info->genlhdr->cmd, describe, NULL);

	return IS_ERR(reply) ? PTR_ERR(reply) : genlmsg_reply(reply, info);
}

bool ft_netlink_has_listeners(void)
{
	return READ_ONCE(ft_listener_count);
}

int ft_netlink_broadcast(ft_describe_t *describe, const void *data)
{
	int error = 0;

	mutex_lock(&ft_listeners_lock);
	for (unsigned int i = 0; i < ft_listener_count; i++) {
		struct sk_buff *message = ft_netlink_compose(FT_EVENT_SIZE, 0, 0,
							     FIXEDTIME_CMD_EVENT, describe, data);

		/* This does not wait for a listener that lags. */
		if (IS_ERR(message) || genlmsg_unicast(&init_net, message, ft_listeners[i]))
			error = -ENOBUFS;
	}
	mutex_unlock(&ft_listeners_lock);
	return error;
}

/* Call with the lock held. */
static void ft_netlink_forget(u32 port)
{
	for (unsigned int i = 0; i < ft_listener_count; i++) {
		if (ft_listeners[i] == port) {
			ft_listeners[i] = ft_listeners[ft_listener_count - 1];
			WRITE_ONCE(ft_listener_count, ft_listener_count - 1);
			return;
		}
	}
}

static int ft_netlink_subscribe(struct sk_buff *request, struct genl_info *info)
{
	int error = 0;

	mutex_lock(&ft_listeners_lock);
	ft_netlink_forget(info->snd_portid);
	if (ft_listener_count < ARRAY_SIZE(ft_listeners)) {
		ft_listeners[ft_listener_count] = info->snd_portid;
		WRITE_ONCE(ft_listener_count, ft_listener_count + 1);
	} else {
		GENL_SET_ERR_MSG(info, "too many processes listen for events; end one");
		error = -EUSERS;
	}
	mutex_unlock(&ft_listeners_lock);
	return error;
}

/* Anyone may take the port of a socket that has closed. */
static int ft_netlink_on_close(struct notifier_block *block, unsigned long action, void *data)
{
	const struct netlink_notify *closed = data;

	if (action == NETLINK_URELEASE && closed->protocol == NETLINK_GENERIC &&
	    net_eq(closed->net, &init_net)) {
		mutex_lock(&ft_listeners_lock);
		ft_netlink_forget(closed->portid);
		mutex_unlock(&ft_listeners_lock);
	}
	return NOTIFY_DONE;
}

static struct notifier_block ft_close_notifier = { .notifier_call = ft_netlink_on_close };

/* The module's settings, counted across its parts; NULL past the last. */
static const struct ft_setting *ft_setting_at(size_t index)
{
	for (size_t i = 0; ft_subsystems[i]; i++) {
		const struct ft_setting *const *each = ft_subsystems[i]->settings;

		for (; each && *each; each++)
			if (!index--)
				return *each;
	}
	return NULL;
}

static void ft_describe_status(struct ft_report *report, const void *unused)
{
	for (size_t i = 0; ft_subsystems[i]; i++)
		if (ft_subsystems[i]->status)
			ft_subsystems[i]->status(report);
}

static void ft_describe_settings(struct ft_report *report, const void *unused)
{
	const struct ft_setting *setting;

	for (size_t i = 0; (setting = ft_setting_at(i)); i++) {
		struct nlattr *entry = ft_entry_start(report, setting->name);

		ft_entry_number(report, FIXEDTIME_A_VALUE, READ_ONCE(*setting->value));
		ft_entry_number(report, FIXEDTIME_A_MIN, setting->min);
		ft_entry_number(report, FIXEDTIME_A_MAX, setting->max);
		ft_entry_text(report, setting->help);
		ft_entry_end(report, entry);
	}
}

static int ft_netlink_status(struct sk_buff *request, struct genl_info *info)
{
	return ft_netlink_reply(info, ft_describe_status);
}

static int ft_netlink_settings(struct sk_buff *request, struct genl_info *info)
{
	return ft_netlink_reply(info, ft_describe_settings);
}

static int ft_netlink_set(struct sk_buff *request, struct genl_info *info)
{
	const struct ft_setting *setting;
	u64 value;

	if (GENL_REQ_ATTR_CHECK(info, FIXEDTIME_A_NAME) ||
	    GENL_REQ_ATTR_CHECK(info, FIXEDTIME_A_VALUE))
		return -EINVAL;
	for (size_t i = 0; (setting = ft_setting_at(i)); i++)
		if (!nla_strcmp(info->attrs[FIXEDTIME_A_NAME], setting->name))
			break;
	if (!setting) {
		GENL_SET_ERR_MSG(info, "no such setting");
		return -ENOKEY;
	}

	value = nla_get_u64(info->attrs[FIXEDTIME_A_VALUE]);
	if (value < setting->min || value > setting->max) {
		GENL_SET_ERR_MSG(info, "the value is out of range");
		return -ERANGE;
	}
	if (setting->apply)
		return setting->apply(value, info->extack);
	WRITE_ONCE(*setting->value, value);
	return 0;
}

static const struct nla_policy ft_set_policy[] = {
	[FIXEDTIME_A_NAME] = { .type = NLA_NUL_STRING, .len = FIXEDTIME_NAME_SIZE },
	[FIXEDTIME_A_VALUE] = { .type = NLA_U64 },
};

static const struct genl_ops ft_operations[] = {
	{ .cmd = FIXEDTIME_CMD_STATUS, .doit = ft_netlink_status, .flags = GENL_ADMIN_PERM },
	{ .cmd = FIXEDTIME_CMD_SETTINGS, .doit = ft_netlink_settings, .flags = GENL_ADMIN_PERM },
	{ .cmd = FIXEDTIME_CMD_SUBSCRIBE, .doit = ft_netlink_subscribe, .flags = GENL_ADMIN_PERM },
	{
		.cmd = FIXEDTIME_CMD_SET,
		.doit = ft_netlink_set,
		.flags = GENL_ADMIN_PERM,
		.policy = ft_set_policy,
		.maxattr = ARRAY_SIZE(ft_set_policy) - 1,
	},
};

/* Parallel, so that a slow setting does not hold the lock of all generic netlink. */
static struct genl_family ft_family __ro_after_init = {
	.name = FIXEDTIME_GENL_NAME,
	.version = FIXEDTIME_GENL_VERSION,
	.module = THIS_MODULE,
	.parallel_ops = true,
	.ops = ft_operations,
	.n_ops = ARRAY_SIZE(ft_operations),
};

static int ft_netlink_init(void)
{
	int error = netlink_register_notifier(&ft_close_notifier);

	if (error)
		return error;
	error = genl_register_family(&ft_family);
	if (error)
		netlink_unregister_notifier(&ft_close_notifier);
	else
		ft_event_start();
	return error;
}

static void ft_netlink_exit(void)
{
	ft_event_stop();
	genl_unregister_family(&ft_family);
	netlink_unregister_notifier(&ft_close_notifier);
}

const struct ft_subsystem ft_netlink_subsystem = {
	.init = ft_netlink_init,
	.exit = ft_netlink_exit,
};
