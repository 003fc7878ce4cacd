// SPDX-License-Identifier: MIT
/* Talks to the module's generic netlink family through libnl. */
#include <errno.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>

#include <fixedtime_netlink.h>

#include "admin.h"

#define EVENT_BUFFER_SIZE (1 << 20)

struct ft_admin {
	struct nl_sock *socket;
	int family;

	/* Of the exchange under way. */
	ft_admin_visit *visit;
	void *data;
	bool finished;
	int error;
	char message[256];
};

static const struct nla_policy entry_policy[FIXEDTIME_A_COUNT] = {
	[FIXEDTIME_A_NAME] = { .type = NLA_STRING }, [FIXEDTIME_A_TEXT] = { .type = NLA_STRING },
	[FIXEDTIME_A_VALUE] = { .type = NLA_U64 },   [FIXEDTIME_A_MIN] = { .type = NLA_U64 },
	[FIXEDTIME_A_MAX] = { .type = NLA_U64 },
};

/*
 * libnl folds errno values into a few codes of its own, and reports every failed
 * look-up of a family as "not found". So clear errno before calling it, and
 * believe a system call that failed. It retries those that were interrupted.
 */
static int to_errno(int libnl_error)
{
	if (errno && errno != EINTR)
		return -errno;
	return libnl_error == -NLE_OBJ_NOTFOUND ? -ENOENT : -EIO;
}

static uint64_t number(const struct nlattr *attribute)
{
	return attribute ? nla_get_u64(attribute) : 0;
}

static int visit_entry(const struct ft_admin *admin, struct nlattr *nest)
{
	struct nlattr *field[FIXEDTIME_A_COUNT];
	struct ft_admin_entry entry = { 0 };

	if (nla_parse_nested(field, FIXEDTIME_A_COUNT - 1, nest, entry_policy) < 0 ||
	    !field[FIXEDTIME_A_NAME])
		return -EBADMSG;
	entry.name = nla_get_string(field[FIXEDTIME_A_NAME]);
	entry.value = number(field[FIXEDTIME_A_VALUE]);
	entry.min = number(field[FIXEDTIME_A_MIN]);
	entry.max = number(field[FIXEDTIME_A_MAX]);
	if (field[FIXEDTIME_A_TEXT])
		entry.text = nla_get_string(field[FIXEDTIME_A_TEXT]);
	if (field[FIXEDTIME_A_LIST]) {
		entry.list = nla_data(field[FIXEDTIME_A_LIST]);
		entry.list_length = (size_t)nla_len(field[FIXEDTIME_A_LIST]) / sizeof(*entry.list);
	}
	admin->visit(&entry, admin->data);
	return 0;
}

static int on_message(struct nl_msg *message, void *data)
{
	struct nlmsghdr *header = nlmsg_hdr(message);
	struct ft_admin *admin = data;
	struct nlattr *attribute;
	int left;

	if (!admin->visit || nlmsg_get_src(message)->nl_pid != 0)
		return NL_SKIP;
	nlmsg_for_each_attr(attribute, header, GENL_HDRLEN, left)
	{
		if (nla_type(attribute) == FIXEDTIME_A_ENTRY && !admin->error)
			admin->error = visit_entry(admin, attribute);
	}
	return NL_OK;
}

static int on_ack(struct nl_msg *message, void *data)
{
	struct ft_admin *admin = data;

	(void)message;
	admin->finished = true;
	return NL_STOP;
}

static int on_error(struct sockaddr_nl *sender, struct nlmsgerr *error, void *data)
{
	const struct nlmsghdr *header = (const void *)((const char *)error - NLMSG_HDRLEN);
	struct ft_admin *admin = data;

	(void)sender;
	admin->finished = true;
	admin->error = error->error;
	/* With NETLINK_CAP_ACK the explanation follows at once, not after the request's copy. */
	if (header->nlmsg_flags & NLM_F_ACK_TLVS && header->nlmsg_flags & NLM_F_CAPPED) {
		const struct nlattr *text =
			nla_find((const struct nlattr *)(error + 1),
				 nlmsg_datalen(header) - (int)sizeof(*error), NLMSGERR_ATTR_MSG);

		if (text)
			nla_strlcpy(admin->message, text, sizeof(admin->message));
	}
	return NL_STOP;
}

static void start_exchange(struct ft_admin *admin, ft_admin_visit *visit, void *data)
{
	admin->visit = visit;
	admin->data = data;
	admin->finished = false;
	admin->error = 0;
	admin->message[0] = '\0';
	errno = 0;
}

/* Sends @command, with a name and a value if @name is set, and reads up to its acknowledgement. */
static int request(struct ft_admin *admin, uint8_t command, const char *name, uint64_t value)
{
	struct nl_msg *message = nlmsg_alloc();
	int result = -NLE_NOMEM;

	if (message && genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, admin->family, 0, 0, command,
				   FIXEDTIME_GENL_VERSION))
		result = name ? nla_put_string(message, FIXEDTIME_A_NAME, name) : 0;
	if (result >= 0 && name)
		result = nla_put_u64(message, FIXEDTIME_A_VALUE, value);
	if (result >= 0)
		result = nl_send_auto(admin->socket, message);
	nlmsg_free(message);

	/* Not set when the socket opens, since libnl's own look-ups would inherit them. */
	nl_socket_modify_cb(admin->socket, NL_CB_ACK, NL_CB_CUSTOM, on_ack, admin);
	nl_socket_modify_err_cb(admin->socket, NL_CB_CUSTOM, on_error, admin);
	while (result >= 0 && !admin->finished)
		result = nl_recvmsgs_default(admin->socket);
	return admin->finished ? admin->error : to_errno(result);
}

int ft_admin_open(struct ft_admin **out)
{
	struct ft_admin *admin = calloc(1, sizeof(*admin));
	int result = -NLE_NOMEM, on = 1, fd;

	if (!admin)
		return -ENOMEM;
	errno = 0;
	admin->socket = nl_socket_alloc();
	if (admin->socket)
		result = genl_connect(admin->socket);
	if (result >= 0) {
		errno = 0; /* it may have tried ports that were taken */
		result = genl_ctrl_resolve(admin->socket, FIXEDTIME_GENL_NAME);
	}
	if (result < 0) {
		result = to_errno(result);
		ft_admin_close(admin);
		return result;
	}
	admin->family = result;

	/* Without these, errors only lose their explanation. */
	fd = nl_socket_get_fd(admin->socket);
	setsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));

	nl_socket_modify_cb(admin->socket, NL_CB_VALID, NL_CB_CUSTOM, on_message, admin);
	*out = admin;
	return 0;
}

void ft_admin_close(struct ft_admin *admin)
{
	nl_socket_free(admin->socket);
	free(admin);
}

int ft_admin_status(struct ft_admin *admin, ft_admin_visit *visit, void *data)
{
	start_exchange(admin, visit, data);
	return request(admin, FIXEDTIME_CMD_STATUS, NULL, 0);
}

int ft_admin_settings(struct ft_admin *admin, ft_admin_visit *visit, void *data)
{
	start_exchange(admin, visit, data);
	return request(admin, FIXEDTIME_CMD_SETTINGS, NULL, 0);
}

int ft_admin_set(struct ft_admin *admin, const char *name, uint64_t value)
{
	start_exchange(admin, NULL, NULL);
	return request(admin, FIXEDTIME_CMD_SET, name, value);
}

const char *ft_admin_error(const struct ft_admin *admin)
{
	return admin->message;
}

int ft_admin_subscribe(struct ft_admin *admin)
{
	int fd = nl_socket_get_fd(admin->socket), size = EVENT_BUFFER_SIZE, error;

	/* With the default buffer, more of a burst would be dropped. */
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
	/* An event may overtake the acknowledgement. */
	nl_socket_disable_seq_check(admin->socket);
	start_exchange(admin, NULL, NULL);
	error = request(admin, FIXEDTIME_CMD_SUBSCRIBE, NULL, 0);
	return error ? error : fd;
}

int ft_admin_receive(struct ft_admin *admin, ft_admin_visit *visit, void *data)
{
	int result;

	start_exchange(admin, visit, data);
	result = nl_recvmsgs_default(admin->socket);
	return result < 0 ? to_errno(result) : admin->error;
}
