// SPDX-License-Identifier: GPL-2.0
/* Keeps the netlink sockets that have subscribed to events, and sends to them. */
#include <net/genetlink.h>

#include <fixedtime_netlink.h>

#include "listener.h"

#define FT_EVENT_SIZE 512

static const struct genl_family *ft_listener_family;

/*
 * The ports that events go to. A multicast group would not do: on Linux 6.1
 * anyone may join it before the module loads, and stays a member afterwards.
 */
static u32 ft_listeners[32];
static unsigned int ft_listener_count;
static DEFINE_MUTEX(ft_listeners_lock);

bool ft_listener_any(void)
{
	return READ_ONCE(ft_listener_count);
}

int ft_listener_broadcast(ft_describe_t *describe, const void *data)
{
	int error = 0;

	mutex_lock(&ft_listeners_lock);
	for (unsigned int i = 0; i < ft_listener_count; i++) {
		struct sk_buff *message = ft_report_compose(ft_listener_family, FT_EVENT_SIZE, 0, 0,
							    FIXEDTIME_CMD_EVENT, describe, data);

		/* This does not wait for a listener that lags. */
		if (IS_ERR(message) || genlmsg_unicast(&init_net, message, ft_listeners[i]))
			error = -ENOBUFS;
	}
	mutex_unlock(&ft_listeners_lock);
	return error;
}

/* Call with the lock held. */
static void ft_listener_forget(u32 port)
{
	for (unsigned int i = 0; i < ft_listener_count; i++) {
		if (ft_listeners[i] == port) {
			ft_listeners[i] = ft_listeners[ft_listener_count - 1];
			WRITE_ONCE(ft_listener_count, ft_listener_count - 1);
			return;
		}
	}
}

int ft_listener_subscribe(struct sk_buff *request, struct genl_info *info)
{
	int error = 0;

	mutex_lock(&ft_listeners_lock);
	ft_listener_forget(info->snd_portid);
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
static int ft_listener_on_close(struct notifier_block *block, unsigned long action, void *data)
{
	const struct netlink_notify *closed = data;

	if (action == NETLINK_URELEASE && closed->protocol == NETLINK_GENERIC &&
	    net_eq(closed->net, &init_net)) {
		mutex_lock(&ft_listeners_lock);
		ft_listener_forget(closed->portid);
		mutex_unlock(&ft_listeners_lock);
	}
	return NOTIFY_DONE;
}

static struct notifier_block ft_close_notifier = { .notifier_call = ft_listener_on_close };

int ft_listener_start(const struct genl_family *family)
{
	ft_listener_family = family;
	return netlink_register_notifier(&ft_close_notifier);
}

void ft_listener_stop(void)
{
	netlink_unregister_notifier(&ft_close_notifier);
}
