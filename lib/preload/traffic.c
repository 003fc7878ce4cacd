// SPDX-License-Identifier: MIT
/*
 * Watches the places where libc sends, closes, reads or waits, for hold.c. Their
 * entries are patched, so stdio, TLS libraries and other preloads all pass through them.
 */
#include "reply.h"

#include <aio.h>
#include <poll.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* A wait for more descriptors than this is an event loop's. */
#define MOST_POLLED 8
#define MAX_PATCHED 64
#define NO_NUMBER (-1)

bool ft_holds_replies;

static void on_write(const uint64_t *argument)
{
	ft_hold_write((int)argument[0]);
}

static void on_splice(const uint64_t *argument)
{
	ft_hold_write((int)argument[2]);
}

static void on_aio_write(const uint64_t *argument)
{
	ft_hold_write(((const struct aiocb *)argument[0])->aio_fildes);
}

static void on_shutdown(const uint64_t *argument)
{
	if ((int)argument[1] != SHUT_RD)
		ft_hold_write((int)argument[0]);
}

static void on_close(const uint64_t *argument)
{
	ft_hold_close((int)argument[0]);
}

static void on_dup(const uint64_t *argument)
{
	if ((int)argument[0] != (int)argument[1])
		ft_hold_close((int)argument[1]);
}

static void on_close_range(const uint64_t *argument)
{
	uint32_t fd = (uint32_t)ft_hold.source.fd;

	if (ft_hold.source.peer && fd >= (uint32_t)argument[0] && fd <= (uint32_t)argument[1])
		ft_hold_close((int)fd);
}

static void on_read(const uint64_t *argument)
{
	ft_hold_read((int)argument[0]);
}

static void on_loop(const uint64_t *argument)
{
	(void)argument;
	ft_hold_wait_for_clients();
}

static void on_poll(const uint64_t *argument)
{
	const struct pollfd *set = (const void *)argument[0];

	if (argument[1] > MOST_POLLED)
		ft_hold_wait_for_clients();
	for (size_t i = 0; set && argument[1] <= MOST_POLLED && i < argument[1]; i++)
		if (set[i].events & POLLIN)
			ft_hold_poll(set[i].fd);
}

/* Not FD_ISSET(), whose fortified form refuses a set that the program has made larger. */
static void on_select(const uint64_t *argument)
{
	const uint8_t *readable = (const void *)argument[1];
	int count = 0;

	for (int fd = 0; readable && fd < (int)argument[0] && count <= MOST_POLLED; fd++) {
		if (readable[fd / 8] >> fd % 8 & 1) {
			count++;
			ft_hold_poll(fd);
		}
	}
	if (count > MOST_POLLED)
		ft_hold_wait_for_clients();
}

static void on_exit_now(const uint64_t *argument)
{
	(void)argument;
	ft_hold_exit();
}

/* A row with no symbol is for syscall() alone. */
static const struct place {
	const char *symbol;
	long number;
	void (*see)(const uint64_t *argument);
} places[] = {
	{ "write", SYS_write, on_write },
	{ "__write_nocancel", NO_NUMBER, on_write },
	{ "writev", SYS_writev, on_write },
	{ "pwritev2", SYS_pwritev2, on_write },
	{ "send", NO_NUMBER, on_write },
	{ "sendto", SYS_sendto, on_write },
	{ "sendmsg", SYS_sendmsg, on_write },
	{ "sendmmsg", SYS_sendmmsg, on_write },
	{ "sendfile", SYS_sendfile, on_write },
	{ "splice", SYS_splice, on_splice },
	{ "aio_write", NO_NUMBER, on_aio_write },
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
	{ "recv", NO_NUMBER, on_read },
	{ "recvfrom", SYS_recvfrom, on_read },
	{ "recvmsg", SYS_recvmsg, on_read },
	{ "recvmmsg", SYS_recvmmsg, on_read },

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

/* The pad's own calls, such as its reads of /proc, are no part of the program's traffic. */
static void see(const struct place *place, const uint64_t *arguments)
{
	if (ft_set_in_callback(true))
		return;
	place->see(arguments);
	ft_set_in_callback(false);
}

void ft_traffic_see(long number, const uint64_t *arguments)
{
	for (const struct place *place = places; place < places + FT_ARRAY_SIZE(places); place++)
		if (place->number == number && number != NO_NUMBER)
			see(place, arguments);
}

/* A dialogue's next request gets an interval of its own, from when it has arrived. */
static void read_and_reopen(struct ft_call *call)
{
	long (*original)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t) =
		call->probe->original;
	const uint64_t *argument = call->arguments;
	long result = original(argument[0], argument[1], argument[2], argument[3], argument[4],
			       argument[5]);

	/* recvmmsg() returns an int, and no read returns more. */
	if ((int)result > 0 && !ft_hold.is_held && !ft_set_in_callback(true)) {
		ft_hold_reopen((int)argument[0]);
		ft_set_in_callback(false);
	}
	ft_call_finish(call, result);
}

static bool on_call(struct ft_frame *frame, struct ft_call *call)
{
	const struct place *place = ((const struct watch *)call->probe)->place;

	(void)frame;
	if (place->see == on_read && !ft_hold.is_held)
		read_and_reopen(call);
	else
		see(place, call->arguments);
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
	watch->probe.gate = place->see == on_read ? ft_gate_read : ft_gate_hold;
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
