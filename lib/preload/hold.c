// SPDX-License-Identifier: MIT
/*
 * Decides where the spans of a call under "until = reply" end, from that call alone.
 *
 * A span ends before anything that a client can time or delay, and the next begins after it.
 * The last ends at the first write after the return, or as the thread turns to the next request.
 * How many there are must not follow the secret, so a database, a log or a helper ends none.
 */
#include "reply.h"

#include <core/report/status.h>
#include <errno.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <time.h>
#include <unistd.h>

_Static_assert(offsetof(struct ft_hold, is_held) == FT_HOLD_IS_HELD, "gate.S");
_Static_assert(offsetof(struct ft_hold, recent) == FT_HOLD_RECENT, "gate.S");

FT_THREAD_LOCAL struct ft_hold ft_hold;

static void abandon(void);

static void need(int error)
{
	if (error)
		ft_die("%s", fixed_time_error());
}

/* A child that was made during the hold has a copy of it, or after vfork() the very same. */
static bool is_own(void)
{
	return ft_hold.pid == ft_syscall(SYS_getpid);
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

/* The call has replied and has been padded at its return. Only a further write needs this span. */
static bool is_spare(void)
{
	return ft_hold.is_answered && ft_hold.is_past_return;
}

static bool is_alone(void)
{
	return ft_hold.owns && ft_self.nest.depth == 1 &&
	       ft_outermost(&ft_self.nest) == ft_hold.interval;
}

/* Another preload may replace libc's clock. */
static uint64_t now_ns(void)
{
	struct timespec now = { 0 };

	ft_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

/* A profile has no budget to be within. */
static bool is_late(void)
{
	const struct ft_deadline *deadline = &ft_self.nest.span.deadline;
	uint64_t prepaid_ns = deadline->prepaid ? ft_ns(deadline->prepaid, deadline->rate) : 0;

	return is_alone() && (ft_status->profiling || now_ns() - deadline->start_ns + prepaid_ns >
							      ft_deadline_allowed_ns(deadline));
}

static bool has_child_replied(void)
{
	return ft_hold.has_forked &&
	       ft_hold.held_by_children != ft_hold.interval->shared->held_by_children;
}

static void note_unheld(const char *cause)
{
	struct fixed_time_interval *interval = ft_hold.interval;

	if (!is_own() || has_child_replied())
		return;
	ft_counters_of(interval)->unheld++;
	if (!atomic_exchange(&interval->shared->warned_of_unheld, true))
		ft_warn("[%s] may not have held its reply: %s. Hook a function that writes to the client through libc, or that returns before it hands its result over; or hold the reply in nginx",
			interval->name, cause);
}

/* TCP shows whether a reply has gone by another way. After the return's pad, it may. */
static void look_for_reply(void)
{
	struct ft_socket now;

	if (ft_hold.is_answered || !ft_hold.source.is_counted)
		return;
	now = ft_socket_examine(ft_hold.source.fd);
	ft_hold.is_answered = is_source(&now) && now.written > ft_hold.source.written;
	if (ft_hold.is_answered && !ft_hold.is_past_return)
		note_unheld("its client was written to unseen");
}

/* Inside another interval the call is only counted, and that one's span serves. */
static bool begin(struct fixed_time_interval *interval, uint64_t length)
{
	need(fixed_time_begin_length(interval, length));
	return ft_self.nest.depth == 1 || ft_nest_close(interval, NULL);
}

static void begin_span(bool is_first)
{
	ft_hold.ready = ft_hold.source.peer ? ft_socket_ready(ft_hold.source.fd) : 0;
	if (!is_first && ft_self.nest.depth) {
		need(ft_nest_restart(0, false));
	} else {
		ft_hold.owns = begin(ft_hold.interval, ft_hold.length);
		ft_status->calls[ft_self.shard][ft_hold.interval->index] -= !is_first;
	}
	if (ft_hold.owns)
		ft_self.abandon = abandon;
}

/*
 * A late span has overrun only if a client @is_waiting for it. Otherwise the thread has been
 * idle, or has waited for the pad of its own child. With @is_last, the hold's interval ends even
 * if others are open inside it. The caller runs the stages.
 */
static void end_span(bool is_waiting, bool is_last)
{
	bool is_inherited = !ft_self.nest.depth && ft_self.inherited && !is_own();
	bool is_outermost = is_inherited || ft_outermost(&ft_self.nest) == ft_hold.interval;
	bool ends = is_last ? ft_hold.owns && is_outermost : is_alone();

	if (is_inherited) {
		ft_hold.pid = (pid_t)ft_syscall(SYS_getpid);
		ft_hold.interval->shared->held_by_children++;
	}
	if (is_inherited || ft_self.nest.depth)
		need(ft_nest_restart(ends, (is_waiting && !has_child_replied()) || !is_late()));
	ft_hold.owns &= !ends;
}

/* The hold lasts through the pad, so a signal handler that writes or jumps there is held too. */
static enum ft_sequel end_hold(bool is_waiting)
{
	end_span(is_waiting, true);
	ft_hold.is_held = ft_hold.is_inside = false;
	return FT_NOTHING;
}

/* The thread has done with this request. With @may_reply, its event loop may yet send the reply. */
static enum ft_sequel turn_away(bool may_reply)
{
	int saved_errno = errno;

	if (!is_own())
		return FT_NOTHING;
	look_for_reply();
	if (is_spare() && is_alone())
		ft_nest_cut(ft_hold.interval, false);
	end_hold(ft_hold.is_inside ||
		 (may_reply && !ft_hold.is_answered && !ft_hold.is_past_return));
	/* Another process may have replied during the pad. */
	look_for_reply();
	if (!ft_hold.is_answered && ft_hold.source.peer && !ft_hold.source.is_counted)
		note_unheld("its thread went on with no write seen");
	errno = saved_errno;
	ft_stages_run();
	return FT_NOTHING;
}

bool ft_hold_enter(struct fixed_time_interval *interval, uint64_t length)
{
	if (ft_hold.is_held && ft_hold.is_inside && is_own()) {
		if (interval != ft_hold.interval)
			begin(interval, length);
		return true;
	}
	if (ft_hold.is_held)
		turn_away(false);
	ft_hold.is_held = ft_hold.is_answered = ft_hold.is_past_return = false;
	ft_hold.wrote_elsewhere = ft_hold.has_forked = false;
	ft_hold.held_by_children = interval->shared->held_by_children;
	ft_hold.interval = interval;
	ft_hold.length = length;
	ft_hold.pid = (pid_t)ft_syscall(SYS_getpid);
	ft_hold.source = ft_socket_find_source(ft_hold.recent, FT_ARRAY_SIZE(ft_hold.recent));
	begin_span(true);
	ft_hold.is_held = ft_hold.is_inside = true;
	return false;
}

/*
 * A lone thread that has read the request can pass its result on only by a write. Any other may
 * do it through memory. And after a reply nothing else would tell an overrun from idleness.
 */
bool ft_hold_pads_at_return(void)
{
	return ft_hold.is_held && ft_hold.owns && is_own() &&
	       (!__libc_single_threaded || !ft_hold.source.is_latest ||
		(ft_hold.is_answered && is_late()));
}

void ft_hold_leave(bool was_inside)
{
	int saved_errno = errno;

	if (was_inside || !ft_hold.is_inside)
		return;
	if (ft_hold_pads_at_return()) {
		end_span(true, false);
		ft_stages_run();
		look_for_reply();
		ft_hold.is_past_return = true;
		begin_span(false);
	} else if (!ft_self.nest.depth && is_own()) {
		begin_span(false); /* a jump has left a call that came between two spans */
	}
	ft_hold.is_inside = false;
	errno = saved_errno;
}

/* While the reply is owed, another interval is a part of the way to it. */
void ft_hold_expire(void)
{
	const struct ft_nest *nest = &ft_self.nest;

	if (!ft_hold.is_held || ft_hold.is_inside || !is_alone())
		return;
	look_for_reply();
	if (ft_hold.source.peer && !ft_hold.is_answered) {
		if (!ft_nest_is_stale(nest, nest->span.deadline.start_ns, now_ns()))
			return;
		if (ft_hold.source.is_counted)
			note_unheld("its thread went on to another section with no write seen");
	}
	turn_away(false);
}

static enum ft_sequel hold(const struct ft_socket *socket, bool is_answer, bool may_be_last)
{
	bool is_waiting;

	look_for_reply();
	is_waiting = ft_hold.is_inside || (is_source(socket) && !is_spare());
	is_waiting |= !ft_hold.is_answered && ft_status->profiling;
	if (!is_waiting && !ft_hold.is_answered && is_late())
		note_unheld(
			"its thread wrote after the deadline, to a client that it had not read");
	ft_hold.is_answered |= is_answer;
	if (may_be_last && !ft_hold.is_inside)
		return end_hold(is_waiting);
	end_span(is_waiting, false);
	return FT_NEW_SPAN;
}

enum ft_sequel ft_hold_write(const struct ft_socket *socket, bool is_interim)
{
	if (!ft_hold.is_held)
		return FT_NOTHING;
	if (!ft_hold.source.peer && ft_socket_is_given(socket) && is_own())
		ft_hold.source = *socket;
	if (is_source(socket) || (is_client(socket) && (!ft_hold.source.peer || is_own())))
		return hold(socket, !is_interim, !is_interim);
	ft_hold.wrote_elsewhere |= socket->peer == FT_PEER_POSSIBLE;
	if (ft_hold.is_inside || ft_hold.is_answered || !socket->is_channel ||
	    socket->fd <= STDERR_FILENO || !is_own())
		return FT_NOTHING;
	/* A hand-over. Should the thread reply itself after all, that is held too. */
	end_span(!ft_hold.is_past_return, false);
	ft_hold.is_answered = ft_hold.is_past_return = true;
	return FT_NEW_SPAN;
}

/* The client sees nothing of a child's close, or of a copy's, while the first is open. */
enum ft_sequel ft_hold_close(int fd)
{
	struct ft_socket socket = ft_socket_examine(fd), first = { 0 };

	if (!ft_hold.is_held || !is_client(&socket) || !is_own())
		return FT_NOTHING;
	if (is_source(&socket) && fd != ft_hold.source.fd)
		first = ft_socket_examine(ft_hold.source.fd);
	if (is_source(&first))
		return FT_NOTHING;
	return is_spare() ? turn_away(false) : hold(&socket, true, true);
}

/*
 * Whether a read waits depends on how long the work before it took. So only the bytes that
 * had come when the span began can be read within it.
 */
static enum ft_sequel wait_for(const struct ft_socket *socket, bool needs_more)
{
	if (!ft_hold.is_inside)
		look_for_reply();
	if (!ft_hold.is_inside && (ft_hold.is_answered || !is_source(socket)))
		return turn_away(true);
	if (!is_source(socket) && !is_own())
		return FT_NOTHING;
	if (is_source(socket) && ft_hold.ready > 0 && !needs_more)
		return FT_COUNT_BYTES;
	end_span(true, false);
	if (!is_source(socket))
		ft_hold.source = *socket;
	ft_hold.source.is_latest = true;
	return FT_NEW_SPAN;
}

/* Inside the function, a socket pair is a client's too if it is read before it is written. */
static bool brings_request(const struct ft_socket *socket)
{
	return is_client(socket) ||
	       (ft_hold.is_inside && socket->peer == FT_PEER_POSSIBLE && !ft_hold.wrote_elsewhere &&
		ft_hold.source.peer != FT_PEER_CLIENT);
}

enum ft_sequel ft_hold_read(int fd, bool waits_for_all)
{
	struct ft_socket socket = ft_socket_examine(fd);
	bool is_request = ft_hold.is_held && brings_request(&socket);

	/* As ft_gate_read does. */
	if ((is_request || !ft_hold.is_inside) && socket.peer && ft_hold.recent[0] != fd) {
		memmove(ft_hold.recent + 1, ft_hold.recent, sizeof(ft_hold.recent) - sizeof(fd));
		ft_hold.recent[0] = fd;
	}
	return is_request ? wait_for(&socket, waits_for_all) : FT_NOTHING;
}

enum ft_sequel ft_hold_poll(int fd, bool is_alone)
{
	struct ft_socket socket = ft_socket_examine(fd);

	if (ft_hold.is_held && is_alone && brings_request(&socket))
		return wait_for(&socket, false) == FT_NEW_SPAN ? FT_NEW_SPAN : FT_NOTHING;
	return is_client(&socket) || socket.peer == FT_PEER_LISTENER ? ft_hold_wait_for_clients()
								     : FT_NOTHING;
}

enum ft_sequel ft_hold_wait_for_clients(void)
{
	return ft_hold.is_held && !ft_hold.is_inside ? turn_away(true) : FT_NOTHING;
}

void ft_hold_go_on(enum ft_sequel sequel, long result)
{
	struct ft_socket now;

	if (sequel == FT_COUNT_BYTES && result > 0)
		ft_hold.ready -= result;
	if (!ft_hold.is_held || (sequel == FT_COUNT_BYTES && ft_hold.ready >= 0))
		return;
	if (sequel == FT_COUNT_BYTES) {
		end_span(true, false);
		ft_stages_run();
	}
	now = ft_socket_examine(ft_hold.source.fd);
	if (is_source(&now))
		ft_hold.source.written = now.written;
	begin_span(false);
}

void ft_hold_exit(void)
{
	if (ft_hold.is_held)
		turn_away(false);
}

/* exit() flushes the streams after the destructors, so what waits in stdout is the reply. */
static void __attribute__((destructor)) abandon(void)
{
	bool in_callback = ft_set_in_callback(true);

	if (ft_hold.is_held && __fpending(stdout)) {
		struct ft_socket out = ft_socket_examine(fileno(stdout));

		ft_hold_write(&out, false);
		ft_stages_run();
	}
	ft_hold_exit();
	ft_set_in_callback(in_callback);
}
