// SPDX-License-Identifier: MIT
/*
 * Decides where an interval under "until = reply" ends.
 *
 * Inside the hooked function only a write, a close or a shutdown of a client's socket
 * ends it: a wait there is part of the work. After the return, so does any turn to the
 * next request. A wait for another thread may be for a result or for a job, and ends nothing.
 */
#include "reply.h"

#include <core/reply.h>
#include <core/report/status.h>
#include <errno.h>
#include <stdio_ext.h>
#include <string.h>
#include <time.h>

_Static_assert(offsetof(struct ft_hold, watches) == FT_HOLD_WATCHES, "gate.S");
_Static_assert(offsetof(struct ft_hold, recent) == FT_HOLD_RECENT, "gate.S");

enum ending {
	AT_WRITE, /* to the client that the request came from */
	AT_OTHER_WRITE,
	AT_CLOSE,
	AT_RETURN, /* of the hooked function */
	AT_NEXT_REQUEST,
	AT_EXIT,
};

static const char *const unanswered[] = {
	[AT_CLOSE] = "its thread closed a client's socket with no write seen",
	[AT_NEXT_REQUEST] = "its thread went on to the next request with no write seen",
	[AT_EXIT] = "its thread ended with no write seen",
};

FT_THREAD_LOCAL struct ft_hold ft_hold;

static void abandon(void);

/* Another preload may replace libc's clock. */
static uint64_t now_ns(void)
{
	struct timespec now = { 0 };

	ft_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static bool is_stale(void)
{
	return ft_nest_is_stale(&ft_self.nest, ft_hold.returned_ns, now_ns());
}

/* Returns whether the interval is the thread's outermost. Inside another, the call is only counted. */
static bool begin(struct fixed_time_interval *interval, uint64_t length)
{
	if (fixed_time_begin_length(interval, length))
		ft_die("%s", fixed_time_error());
	if (ft_self.nest.depth > 1)
		return ft_nest_close(interval, NULL);
	ft_self.abandon = abandon;
	return true;
}

/* Waits for the deadline of the thread's outermost interval, and ends that if it is the hold's. */
static int pad(void)
{
	struct fixed_time_interval *outermost = ft_outermost(&ft_self.nest);
	bool ends = ft_hold.owns && outermost == ft_hold.interval;

	if (!outermost)
		return 0;
	return ft_self.nest.depth > ends ? ft_nest_restart(ends) : ft_nest_close(outermost, NULL);
}

/* After @falls_back the interval ends at the return for good, here and in related processes. */
static void note_unheld(const char *cause, bool falls_back)
{
	struct fixed_time_interval *interval = ft_hold.interval;
	bool falls = falls_back && !atomic_exchange(&interval->shared->ends_at_return, true);

	ft_counters_of(interval)->unheld++;
	if (!atomic_exchange(&interval->shared->warned_of_unheld, true) || falls)
		ft_warn("[%s] may not have held its reply: %s%s. Only the hooked thread's own write to a socket, through libc, is held; hook a function of the thread that replies, or hold the reply in nginx",
			interval->name, cause,
			falls ? "; from now on it pads at the return, if no reply comes first"
			      : "");
}

static bool is_source(const struct ft_socket *socket)
{
	return socket->peer >= FT_PEER_POSSIBLE && ft_hold.source.peer &&
	       socket->inode == ft_hold.source.inode;
}

static bool is_client(const struct ft_socket *socket)
{
	return socket->peer == FT_PEER_CLIENT || is_source(socket);
}

/* As ft_gate_read does. */
static void note_read(int fd)
{
	if (ft_hold.recent[0] == fd)
		return;
	memmove(ft_hold.recent + 1, ft_hold.recent, sizeof(ft_hold.recent) - sizeof(fd));
	ft_hold.recent[0] = fd;
}

static struct ft_socket find_source(void)
{
	struct ft_socket best = { 0 };

	for (size_t i = 0; i < FT_ARRAY_SIZE(ft_hold.recent) && best.peer != FT_PEER_CLIENT; i++) {
		struct ft_socket each = ft_socket_examine(ft_hold.recent[i]);

		if (each.peer >= FT_PEER_POSSIBLE && each.peer > best.peer)
			best = each;
	}
	return best;
}

static void open_interval(void)
{
	ft_hold.source = find_source();
	ft_hold.pid = (pid_t)ft_syscall(SYS_getpid);
	ft_hold.wrote_elsewhere = false;
	ft_hold.held_by_children = ft_hold.interval->shared->held_by_children;
	ft_hold.owns = begin(ft_hold.interval, ft_hold.length);
	ft_hold.is_held = true;
}

/* A child that was made during the hold has a copy of it, or after vfork() the very same. */
static bool is_own(void)
{
	return ft_hold.pid == ft_syscall(SYS_getpid);
}

/* TCP shows whether a reply has slipped past. Elsewhere, one that was never seen may have. */
static void check_held(enum ending ending)
{
	struct ft_socket now = { 0 };
	const char *cause = unanswered[ending];

	if (ft_hold.source.is_counted && ending != AT_OTHER_WRITE)
		now = ft_socket_examine(ft_hold.source.fd);
	if (now.is_counted && is_source(&now))
		cause = now.written > ft_hold.source.written ? "its client was written to unseen"
							     : NULL;
	/* If the thread hands its result to another, the return is the last point before that. */
	if (cause && is_own() &&
	    ft_hold.held_by_children == ft_hold.interval->shared->held_by_children)
		note_unheld(cause, ending >= AT_NEXT_REQUEST);
}

/* The ladder would make the next client wait as long again as the thread has been idle. */
static bool drop_if_stale(void)
{
	if (ft_hold.is_inside || !ft_hold.owns || !is_stale() || ft_self.nest.depth != 1 ||
	    ft_outermost(&ft_self.nest) != ft_hold.interval)
		return false;
	ft_nest_cut(ft_hold.interval, false);
	if (is_own())
		note_unheld("none had come a second after its function returned", true);
	return true;
}

/* The hold lasts through the pad, so a signal handler that writes or jumps there is held too. */
static void end(enum ending ending)
{
	int saved_errno = errno;

	if (!drop_if_stale()) {
		/* Another thread may reply during the pad; but nothing may delay this one's after it. */
		if (ending < AT_NEXT_REQUEST)
			check_held(ending);
		if (pad())
			ft_die("%s", fixed_time_error());
		if (ending >= AT_NEXT_REQUEST)
			check_held(ending);
	}
	ft_hold.is_held = false;
	ft_hold.watches = ft_hold.is_inside;
	errno = saved_errno;
	ft_stages_run();
}

bool ft_hold_enter(struct fixed_time_interval *interval, uint64_t length)
{
	bool was_inside = ft_hold.is_inside;

	if (ft_hold.is_held && !was_inside)
		end(AT_NEXT_REQUEST);
	if (!ft_hold.is_held) {
		ft_hold.interval = interval;
		ft_hold.length = length;
		open_interval();
	} else if (interval != ft_hold.interval) {
		begin(interval, length);
	}
	ft_hold.watches = ft_hold.is_inside = true;
	return was_inside;
}

/* A thread that has not read the request may be a pool's, which hands its result back. */
static bool is_unproven(void)
{
	return ft_hold.owns && !ft_hold.source.peer && !ft_hold.interval->shared->has_replied;
}

static bool pads_at_return(void)
{
	return ft_hold.is_held && (ft_hold.interval->shared->ends_at_return || is_unproven());
}

void ft_hold_leave(bool was_inside)
{
	if (was_inside)
		return;
	ft_hold.returned_ns = now_ns();
	ft_hold.is_inside = false;
	ft_hold.watches = ft_hold.is_held;
	if (!pads_at_return())
		return;
	end(AT_RETURN);
	/* It goes on watching, to learn whether the thread replies. */
	ft_hold.owns = false;
	ft_hold.watches = ft_hold.is_held = !ft_hold.interval->shared->ends_at_return;
}

void ft_hold_expire(void)
{
	if (ft_hold.is_held && !ft_hold.is_inside && is_stale())
		end(AT_NEXT_REQUEST);
}

void ft_set_aside(struct ft_aside *aside)
{
	*aside = (struct ft_aside){ .hold = ft_hold };
	ft_nest_swap(&aside->nest);
	ft_hold.watches = ft_hold.is_inside = ft_hold.is_held = false;
}

void ft_take_back(struct ft_aside *aside)
{
	bool in_callback = ft_set_in_callback(true);

	if (ft_hold.is_held)
		end(AT_NEXT_REQUEST);
	ft_hold = aside->hold;
	ft_nest_swap(&aside->nest);
	ft_set_in_callback(in_callback);
}

void ft_hold_write(int fd)
{
	struct ft_socket socket;

	if (!ft_hold.is_held)
		return;
	socket = ft_socket_examine(fd);
	if (!is_client(&socket)) {
		ft_hold.wrote_elsewhere |= socket.peer == FT_PEER_POSSIBLE;
		return;
	}
	if (!is_own())
		ft_hold.interval->shared->held_by_children++;
	ft_hold.interval->shared->has_replied = true;
	end(is_source(&socket) ? AT_WRITE : AT_OTHER_WRITE);
}

/* The client sees nothing of that. */
static bool is_spare_copy(const struct ft_socket *socket)
{
	struct ft_socket first;

	if (!is_source(socket) || socket->fd == ft_hold.source.fd)
		return false;
	first = ft_socket_examine(ft_hold.source.fd);
	return is_source(&first);
}

/* A child's close shows nothing while its parent has the socket, whose own close is held. */
void ft_hold_close(int fd)
{
	struct ft_socket socket;

	if (!ft_hold.is_held)
		return;
	socket = ft_socket_examine(fd);
	if (is_client(&socket) && !is_spare_copy(&socket) && is_own())
		end(AT_CLOSE);
}

void ft_hold_read(int fd)
{
	struct ft_socket socket;

	if (!ft_hold.is_held)
		return;
	socket = ft_socket_examine(fd);
	if (ft_hold.is_inside) {
		/* The function reads its own request. */
		if (is_source(&socket) || socket.peer < FT_PEER_POSSIBLE ||
		    (socket.peer == FT_PEER_POSSIBLE &&
		     (ft_hold.wrote_elsewhere || ft_hold.source.peer == FT_PEER_CLIENT)))
			return;
		ft_hold.source = socket;
		note_read(fd);
	} else if (is_client(&socket)) {
		note_read(fd);
		end(AT_NEXT_REQUEST);
	}
}

void ft_hold_reopen(int fd)
{
	struct ft_socket socket = ft_socket_examine(fd);

	if (!is_client(&socket))
		return;
	note_read(fd);
	open_interval();
}

void ft_hold_poll(int fd)
{
	struct ft_socket socket;

	if (!ft_hold.is_held || ft_hold.is_inside)
		return;
	socket = ft_socket_examine(fd);
	if (is_client(&socket) || socket.peer == FT_PEER_LISTENER)
		end(AT_NEXT_REQUEST);
}

void ft_hold_wait_for_clients(void)
{
	if (ft_hold.is_held && !ft_hold.is_inside)
		end(AT_NEXT_REQUEST);
}

void ft_hold_exit(void)
{
	if (ft_hold.is_held && is_own())
		end(AT_EXIT);
}

/* exit() flushes the streams after the destructors, so what waits in stdout is the reply. */
static void __attribute__((destructor)) abandon(void)
{
	bool in_callback;

	if (!ft_hold.is_held)
		return;
	in_callback = ft_set_in_callback(true);
	if (__fpending(stdout))
		ft_hold_write(fileno(stdout));
	if (ft_hold.is_held)
		end(AT_EXIT);
	ft_set_in_callback(in_callback);
}

static bool enter_from_runtime(struct fixed_time_interval *interval, uint64_t length)
{
	bool in_callback = ft_set_in_callback(true);
	bool was_inside = ft_hold_enter(interval, length);

	ft_set_in_callback(in_callback);
	return was_inside;
}

static void leave_from_runtime(bool was_inside)
{
	bool in_callback = ft_set_in_callback(true);

	ft_hold_leave(was_inside);
	ft_set_in_callback(in_callback);
}

static bool owes_pad(void)
{
	return ft_hold.is_held && !ft_hold.is_inside;
}

void ft_hold_init(void)
{
	static const struct ft_reply_holder holder = { enter_from_runtime, leave_from_runtime,
						       owes_pad, pads_at_return };

	ft_reply_holder = &holder;
}
