// SPDX-License-Identifier: MIT
/*
 * Watches the places where libc sends, closes, reads or waits, for hold.c. Their
 * entries are patched, so stdio, TLS libraries and other preloads all pass through them.
 */
#include "reply.h"

#include <aio.h>
#include <errno.h>
#include <linux/aio_abi.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* A wait for more descriptors than this is an event loop's. */
#define MOST_POLLED 8
#define MAX_PATCHED 96
#define NO_NUMBER (-1)

bool ft_holds_replies;

/* A client can ask for this reply, which comes as the body is first read. */
static enum ft_sequel see_write(int fd, const struct iovec *start)
{
	static const char go_on[] = "HTTP/1.1 100 ";
	struct ft_socket socket = ft_socket_examine(fd);

	return ft_hold_write(&socket, socket.peer && start && start->iov_len >= strlen(go_on) &&
					      !memcmp(start->iov_base, go_on, strlen(go_on)));
}

static enum ft_sequel on_write(const uint64_t *argument)
{
	return see_write((int)argument[0], &(struct iovec){ (void *)argument[1], argument[2] });
}

static enum ft_sequel on_writev(const uint64_t *argument)
{
	return see_write((int)argument[0], (int)argument[2] > 0 ? (void *)argument[1] : NULL);
}

static enum ft_sequel on_sendmsg(const uint64_t *argument)
{
	const struct msghdr *message = (const void *)argument[1];

	return see_write((int)argument[0],
			 message && message->msg_iovlen ? message->msg_iov : NULL);
}

static enum ft_sequel on_send_other(const uint64_t *argument)
{
	return see_write((int)argument[0], NULL);
}

static enum ft_sequel on_splice(const uint64_t *argument)
{
	return see_write((int)argument[2], NULL);
}

static enum ft_sequel on_aio_write(const uint64_t *argument)
{
	return see_write(((const struct aiocb *)argument[0])->aio_fildes, NULL);
}

static enum ft_sequel on_lio_listio(const uint64_t *argument)
{
	const struct aiocb *const *list = (const void *)argument[1];
	enum ft_sequel sequel = FT_NOTHING;

	for (int i = 0; i < (int)argument[2] && !sequel; i++)
		if (list[i] && list[i]->aio_lio_opcode == LIO_WRITE)
			sequel = see_write(list[i]->aio_fildes, NULL);
	return sequel;
}

static enum ft_sequel on_io_submit(const uint64_t *argument)
{
	const struct iocb *const *list = (const void *)argument[2];
	enum ft_sequel sequel = FT_NOTHING;

	for (long i = 0; list && i < (long)argument[1] && list[i] && !sequel; i++)
		if (list[i]->aio_lio_opcode == IOCB_CMD_PWRITE ||
		    list[i]->aio_lio_opcode == IOCB_CMD_PWRITEV)
			sequel = see_write((int)list[i]->aio_fildes, NULL);
	return sequel;
}

/* The end of a cork sends what has waited, and so does TCP_NODELAY. */
static enum ft_sequel on_setsockopt(const uint64_t *argument)
{
	int level = (int)argument[1], name = (int)argument[2];
	const int *value = (const void *)argument[3];
	bool is_tcp = level == SOL_TCP && (name == TCP_CORK || name == TCP_NODELAY);
	struct ft_socket socket;

	if ((!is_tcp && (level != SOL_UDP || name != UDP_CORK)) || !value ||
	    (socklen_t)argument[4] < sizeof(*value) || !*value == (name == TCP_NODELAY))
		return FT_NOTHING;
	socket = ft_socket_examine((int)argument[0]);
	return socket.is_counted && !socket.has_unsent ? FT_NOTHING : ft_hold_write(&socket, true);
}

static enum ft_sequel on_shutdown(const uint64_t *argument)
{
	return (int)argument[1] == SHUT_RD ? FT_NOTHING : on_send_other(argument);
}

static enum ft_sequel on_close(const uint64_t *argument)
{
	return ft_hold_close((int)argument[0]);
}

static enum ft_sequel on_dup(const uint64_t *argument)
{
	return (int)argument[0] == (int)argument[1] ? FT_NOTHING : ft_hold_close((int)argument[1]);
}

static enum ft_sequel on_close_range(const uint64_t *argument)
{
	uint32_t fd = (uint32_t)ft_hold.source.fd;

	if (ft_hold.source.peer && fd >= (uint32_t)argument[0] && fd <= (uint32_t)argument[1])
		return ft_hold_close((int)fd);
	return FT_NOTHING;
}

static enum ft_sequel on_read(const uint64_t *argument)
{
	return ft_hold_read((int)argument[0], false);
}

static enum ft_sequel on_recv(const uint64_t *argument)
{
	return ft_hold_read((int)argument[0],
			    (argument[3] & MSG_WAITALL) && (long)argument[2] > ft_hold.ready);
}

static enum ft_sequel on_recvmsg(const uint64_t *argument)
{
	return ft_hold_read((int)argument[0], argument[2] & MSG_WAITALL);
}

static enum ft_sequel on_recvmmsg(const uint64_t *argument)
{
	return ft_hold_read((int)argument[0], true);
}

static bool reads(enum ft_sequel (*see)(const uint64_t *argument))
{
	return see == on_read || see == on_recv || see == on_recvmsg || see == on_recvmmsg;
}

static enum ft_sequel on_loop(const uint64_t *argument)
{
	(void)argument;
	return ft_hold_wait_for_clients();
}

static enum ft_sequel on_poll(const uint64_t *argument)
{
	const struct pollfd *set = (const void *)argument[0];
	enum ft_sequel sequel = FT_NOTHING;

	if (argument[1] > MOST_POLLED)
		return ft_hold_wait_for_clients();
	for (size_t i = 0; set && i < argument[1]; i++)
		if (set[i].events & POLLIN)
			sequel = ft_hold_poll(set[i].fd, argument[1] == 1);
	return sequel;
}

/* Not FD_ISSET(), whose fortified form refuses a set that the program has made larger. */
static enum ft_sequel on_select(const uint64_t *argument)
{
	const uint8_t *readable = (const void *)argument[1];
	struct pollfd set[MOST_POLLED + 1];
	size_t count = 0;

	for (int fd = 0; readable && fd < (int)argument[0] && count <= MOST_POLLED; fd++)
		if (readable[fd / 8] >> fd % 8 & 1)
			set[count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
	return on_poll((uint64_t[]){ (uintptr_t)set, count });
}

static enum ft_sequel on_exit_now(const uint64_t *argument)
{
	(void)argument;
	ft_hold_exit();
	return FT_NOTHING;
}

/* A row with no symbol is for syscall() alone. */
static const struct place {
	const char *symbol;
	long number;
	enum ft_sequel (*see)(const uint64_t *argument);
} places[] = {
	{ "write", SYS_write, on_write },
	{ "__write_nocancel", NO_NUMBER, on_write },
	{ "writev", SYS_writev, on_writev },
	{ "pwritev2", SYS_pwritev2, on_writev },
	{ "send", NO_NUMBER, on_write },
	{ "sendto", SYS_sendto, on_write },
	{ "sendmsg", SYS_sendmsg, on_sendmsg },
	{ "sendmmsg", SYS_sendmmsg, on_send_other },
	{ "sendfile", SYS_sendfile, on_send_other },
	{ "splice", SYS_splice, on_splice },
	{ "aio_write", NO_NUMBER, on_aio_write },
	{ "lio_listio", NO_NUMBER, on_lio_listio },
	{ NULL, SYS_io_submit, on_io_submit },
	{ "setsockopt", SYS_setsockopt, on_setsockopt },
	{ "shutdown", SYS_shutdown, on_shutdown },

	{ "close", SYS_close, on_close },
	{ "__close_nocancel", NO_NUMBER, on_close },
	{ "close_range", SYS_close_range, on_close_range },
	{ "dup2", SYS_dup2, on_dup },
	{ "dup3", SYS_dup3, on_dup },
	{ NULL, SYS_exit_group, on_exit_now }, /* endings.c watches _exit() */
	{ NULL, SYS_exit, on_exit_now },

	{ "read", SYS_read, on_read },
	{ "__read_nocancel", NO_NUMBER, on_read },
	{ "readv", SYS_readv, on_read },
	{ "recv", NO_NUMBER, on_recv },
	{ "recvfrom", SYS_recvfrom, on_recv },
	{ "recvmsg", SYS_recvmsg, on_recvmsg },
	{ "recvmmsg", SYS_recvmmsg, on_recvmmsg },

	{ "accept", SYS_accept, on_loop },
	{ "accept4", SYS_accept4, on_loop },
	{ "epoll_wait", SYS_epoll_wait, on_loop },
	{ "epoll_pwait", SYS_epoll_pwait, on_loop },
	{ "epoll_pwait2", SYS_epoll_pwait2, on_loop },
	{ NULL, SYS_io_uring_enter, on_loop },
	{ "poll", SYS_poll, on_poll },
	{ "ppoll", SYS_ppoll, on_poll },
	{ "select", SYS_select, on_select },
	{ "pselect", SYS_pselect6, on_select },
};

struct watch {
	struct ft_probe probe;
	const struct place *place;
};

/* Makes the call here, if the hold has anything to do after it. */
static void see(const struct place *place, struct ft_call *call, const uint64_t *argument)
{
	long (*original)(uint64_t, ...) = call->probe->original;
	const uint64_t *word = call->arguments;
	int saved_errno = errno;
	enum ft_sequel sequel;
	long result;

	/* The pad's own calls, such as its reads of the policy, are no part of the traffic. */
	if (ft_set_in_callback(true))
		return;
	sequel = place->see(argument);
	ft_set_in_callback(false);
	errno = saved_errno;
	ft_stages_run();
	if (!sequel)
		return;
	/* syscall() has a seventh argument. */
	result = original(word[0], word[1], word[2], word[3], word[4], word[5],
			  argument == word ? 0 : call->stack_arguments[0]);
	saved_errno = errno;
	ft_set_in_callback(true);
	ft_hold_go_on(sequel, result);
	ft_set_in_callback(false);
	errno = saved_errno;
	ft_call_finish(call, result);
}

void ft_traffic_see(struct ft_call *call)
{
	int number = (int)call->arguments[0];

	for (const struct place *place = places; place < places + FT_ARRAY_SIZE(places); place++)
		if (place->number == number && number != NO_NUMBER)
			see(place, call, call->arguments + 1);
}

static bool on_call(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	see(((const struct watch *)call->probe)->place, call, call->arguments);
	return false;
}

static bool on_connect(struct ft_frame *frame, struct ft_call *call)
{
	(void)frame;
	ft_socket_mark_outbound((int)call->arguments[0]);
	return false;
}

struct search {
	const struct ft_object *object;
	uintptr_t patched[MAX_PATCHED];
	size_t count;
};

static void patch(struct search *search, const struct ft_symbol *symbol, const struct place *place)
{
	const char *refusal = "its bounds are unknown";
	struct ft_function function;
	struct watch *watch;

	/* Versions of a symbol may share an address, or not. */
	for (size_t i = 0; i < search->count; i++)
		if (search->patched[i] == symbol->address)
			return;
	if (search->count < MAX_PATCHED)
		search->patched[search->count++] = symbol->address;
	watch = ft_allocate(sizeof(*watch));
	watch->place = place;
	watch->probe.enter = on_call;
	watch->probe.gate = reads(place->see) ? ft_gate_read : ft_gate_hold;
	if (ft_object_function(search->object, symbol->address, 0, &function))
		refusal = ft_probe_place(&watch->probe, &function);
	if (refusal)
		ft_refuse("cannot patch %s in %s, which until = reply must watch: %s", symbol->name,
			  search->object->path, refusal);
}

static void patch_if_listed(const struct ft_symbol *symbol, void *search)
{
	for (const struct place *place = places; place < places + FT_ARRAY_SIZE(places); place++)
		if (place->symbol && place->symbol[0] == symbol->name[0] &&
		    !strcmp(place->symbol, symbol->name))
			patch(search, symbol, place);
}

void ft_traffic_watch(const struct ft_object *object)
{
	struct search search = { .object = object };
	struct ft_probe *probe;

	if (!ft_object_is_named(object, "libc.so.6"))
		return;
	ft_symbols_exported(object, patch_if_listed, &search);
	probe = ft_allocate(sizeof(*probe));
	probe->enter = on_connect;
	ft_watch_place(probe, object, "connect");
	ft_hold_init();
}
