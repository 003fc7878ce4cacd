// SPDX-License-Identifier: MIT
/*
 * Reads the kernel's timestamps of what clients have sent. A worker wakes sooner or later while
 * another request's hash runs, so a hold that began only then would show that work.
 */
#include "arrival.h"

#include "alarm.h"

#include <ngx_http.h>
#include <stdbool.h>

/* The usual number of events in one wait. */
#define ROOM 512

struct arrival {
	ngx_atomic_uint_t number; /* of the connection, which its HTTP/2 streams share */
	uint64_t bytes, ns; /* that it had received in all, and when the last of them came */
};

static ngx_array_t arrivals;

static bool is_http(const ngx_listening_t *listening)
{
	return listening && listening->handler == ngx_http_init_connection &&
	       listening->type == SOCK_STREAM;
}

/* An accepted socket inherits the option. */
ngx_int_t ft_arrivals_open(ngx_cycle_t *cycle)
{
	ngx_listening_t *all = cycle->listening.elts;
	int on = 1;

	for (ngx_listening_t *each = all; each < all + cycle->listening.nelts; each++)
		if (is_http(each) &&
		    setsockopt(each->fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof(on)))
			ngx_log_error(NGX_LOG_ALERT, cycle->log, ngx_socket_errno,
				      "fixedtime: setsockopt(SO_TIMESTAMPNS) on %V failed",
				      &each->addr_text);
	return ngx_array_init(&arrivals, cycle->pool, ROOM, sizeof(struct arrival));
}

static uint64_t ns_of(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * FT_NS_PER_S + (uint64_t)time->tv_nsec;
}

/* Zero if it is not TCP. glibc's struct tcp_info stops short of this field. */
static uint64_t bytes_received(const ngx_connection_t *c)
{
	struct {
		char before[128];
		uint64_t bytes_received;
	} info = { 0 };

	getsockopt(c->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info.bytes_received;
}

/* TCP gives the time of the last byte that is looked at, and under MSG_TRUNC it copies none. */
static void note(const ngx_connection_t *c)
{
	static char unused[1 << 16];
	_Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(struct timespec))];
	struct msghdr message = { .msg_iov = &(struct iovec){ unused, sizeof(unused) },
				  .msg_iovlen = 1,
				  .msg_control = room,
				  .msg_controllen = sizeof(room) };
	uint64_t bytes = bytes_received(c);
	const struct cmsghdr *stamp;
	struct arrival *arrival;
	struct timespec then, now;

	if (!bytes || recvmsg(c->fd, &message, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) <= 0)
		return;
	stamp = CMSG_FIRSTHDR(&message);
	if (!stamp || stamp->cmsg_level != SOL_SOCKET || stamp->cmsg_type != SCM_TIMESTAMPNS)
		return;
	memcpy(&then, CMSG_DATA(stamp), sizeof(then));
	clock_gettime(CLOCK_REALTIME, &now);
	if (ns_of(&then) <= ns_of(&now) && (arrival = ngx_array_push(&arrivals))) {
		uint64_t now_ns = ft_alarm_now();

		*arrival = (struct arrival){ c->number, bytes,
					     now_ns - ngx_min(ns_of(&now) - ns_of(&then), now_ns) };
	}
}

void ft_arrivals_note(ngx_cycle_t *cycle)
{
	arrivals.nelts = 0;
	for (ngx_queue_t *link = ngx_posted_events.next; link != &ngx_posted_events;
	     link = link->next) {
		const ngx_event_t *event = ngx_queue_data(link, ngx_event_t, queue);
		size_t index = ((uintptr_t)event - (uintptr_t)cycle->read_events) / sizeof(*event);

		if (index < cycle->connection_n && is_http(cycle->connections[index].listening))
			note(&cycle->connections[index]);
	}
}

uint64_t ft_arrival_of(const ngx_connection_t *c)
{
	const struct arrival *all = arrivals.elts;

	for (const struct arrival *each = all; each < all + arrivals.nelts; each++)
		if (each->number == c->number)
			return each->bytes == bytes_received(c) ? each->ns : UINT64_MAX;
	return UINT64_MAX;
}
