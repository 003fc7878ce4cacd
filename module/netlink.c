// SPDX-License-Identifier: GPL-2.0
/* The generic netlink family: status, settings and events. */
#include <linux/module.h>
#include <linux/sizes.h>
#include <net/genetlink.h>

#include <fixedtime_netlink.h>

#include "event.h"
#include "listener.h"

#define FT_REPLY_SIZE SZ_16K

static struct genl_family ft_family;

static int ft_netlink_reply(struct genl_info *info, ft_describe_t *describe)
{
	struct sk_buff *reply =
		ft_report_compose(&ft_family, FT_REPLY_SIZE, info->snd_portid, info->snd_seq,
				  info->genlhdr->cmd, describe, NULL);

	return IS_ERR(reply) ? PTR_ERR(reply) : genlmsg_reply(reply, info);
}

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

	for (size_t i = 0; (setting = ft_setting_at(i)); i++)
		ft_report_setting(report, setting);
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
	{ .cmd = FIXEDTIME_CMD_SUBSCRIBE, .doit = ft_listener_subscribe, .flags = GENL_ADMIN_PERM },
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
	int error = ft_listener_start(&ft_family);

	if (error)
		return error;
	error = genl_register_family(&ft_family);
	if (error)
		ft_listener_stop();
	else
		ft_event_start();
	return error;
}

static void ft_netlink_exit(void)
{
	ft_event_stop();
	genl_unregister_family(&ft_family);
	ft_listener_stop();
}

const struct ft_subsystem ft_netlink_subsystem = {
	.init = ft_netlink_init,
	.exit = ft_netlink_exit,
};
