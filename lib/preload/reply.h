/* SPDX-License-Identifier: MIT */
/* "until = reply": holds a thread's writes to a client until a deadline. */
#ifndef FIXEDTIME_REPLY_H
#define FIXEDTIME_REPLY_H

/* Offsets that gate.S relies on; hold.c asserts them. */
#define FT_HOLD_IS_HELD 0
#define FT_HOLD_RECENT 4

#ifndef __ASSEMBLER__

#include "target.h"

#include <core/nest.h>
#include <sys/types.h>

/* sockets.c. None of these touches errno. */

enum ft_peer {
	FT_PEER_NONE, /* no socket, or one that was connected from this end */
	FT_PEER_LISTENER,
	FT_PEER_POSSIBLE, /* a socket pair or a datagram socket: a client's if requests come by it */
	FT_PEER_CLIENT,
};

struct ft_socket {
	int fd;
	enum ft_peer peer;
	ino_t inode;
	bool is_channel; /* a pipe, a socket pair or an eventfd, which can carry a hand-over */
	bool is_counted; /* TCP says how many bytes it has been given */
	bool has_unsent;
	bool is_latest; /* of a source: the thread has read no other socket since */
	uint64_t written;
};

struct ft_socket ft_socket_examine(int fd);

/* The socket that a request has come by, of the @count descriptors that were last read. */
struct ft_socket ft_socket_find_source(const int *recent, size_t count);

/* How many bytes a read would get now. */
long ft_socket_ready(int fd);

/* Whether it is a socket pair that another process has made, as one does for its worker. */
bool ft_socket_is_given(const struct ft_socket *socket);

/* Call it as the socket connects. */
void ft_socket_mark_outbound(int fd);

/* hold.c */

struct ft_hold {
	bool is_held; /* the gates let this thread's calls in */
	bool is_inside; /* a hooked function is running */
	bool owns; /* its interval is the thread's outermost */
	int recent[4]; /* the descriptors that it has read, latest first */
	bool is_answered; /* a reply has gone, or has been handed over */
	bool is_past_return; /* the return has had a pad, so the span covers only what follows */
	bool wrote_elsewhere; /* to a socket that may answer, as a database does */
	bool has_forked;
	pid_t pid;
	struct fixed_time_interval *interval;
	uint64_t length;
	uint64_t held_by_children; /* that count, when the call began */
	struct ft_socket source; /* where the request came from, as it was then; if known */
	long ready; /* the bytes that the source had then, less those read since */
};

extern FT_THREAD_LOCAL struct ft_hold ft_hold;

/* Lets the Python binding use the next four. In holder.c. */
void ft_hold_init(void);

/* Around a hooked function, as a callback. The second takes what the first has returned. */
bool ft_hold_enter(struct fixed_time_interval *interval, uint64_t length);
void ft_hold_leave(bool was_inside);
bool ft_hold_pads_at_return(void);

/* Ends a hold that the thread has evidently left behind. */
void ft_hold_expire(void);

/* contexts.c: takes the thread's open call off it, for a coroutine or a signal handler, and puts it back. */
struct ft_aside {
	struct ft_nest nest;
	struct ft_hold hold;
};

void ft_set_aside(struct ft_aside *aside);
void ft_take_back(struct ft_aside *aside);

/* What has to follow a call that the hold has seen. */
enum ft_sequel {
	FT_NOTHING,
	FT_NEW_SPAN, /* the last has ended before the call, whose own wait is the client's doing */
	FT_COUNT_BYTES,
};

/* What the thread is about to do, while it is held. An interim write is not yet the reply. */
enum ft_sequel ft_hold_write(const struct ft_socket *socket, bool is_interim);
enum ft_sequel ft_hold_close(int fd);
enum ft_sequel ft_hold_read(int fd, bool waits_for_all);
enum ft_sequel ft_hold_poll(int fd, bool is_alone);
enum ft_sequel ft_hold_wait_for_clients(void);
void ft_hold_exit(void); /* or exec */

/* After such a call, which has returned @result. */
void ft_hold_go_on(enum ft_sequel sequel, long result);

/* traffic.c, gate.S */

extern const char ft_gate_hold[], ft_gate_read[], ft_gate_exec_or_hold[];

/* Whether the policy has "until = reply". Nothing here runs otherwise. */
extern bool ft_holds_replies;

/* Call it for each object. */
void ft_traffic_watch(const struct ft_object *object);

/* For a call of syscall(). */
void ft_traffic_see(struct ft_call *call);

#endif
#endif
