/* SPDX-License-Identifier: MIT */
/* "until = reply": holds a thread's next write to a client until the deadline. */
#ifndef FIXEDTIME_REPLY_H
#define FIXEDTIME_REPLY_H

/* Offsets that gate.S relies on; hold.c asserts them. */
#define FT_HOLD_WATCHES 0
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
	bool is_counted; /* TCP says how many bytes it has been given */
	uint64_t written;
};

struct ft_socket ft_socket_examine(int fd);

/* Call it as the socket connects. */
void ft_socket_mark_outbound(int fd);

/* hold.c */

struct ft_hold {
	bool watches; /* is_inside or is_held: the gates let this thread's calls in */
	bool is_inside; /* a hooked function is running */
	bool is_held;
	bool owns; /* its interval is the thread's outermost */
	int recent[4]; /* the descriptors read while it did not watch, latest first */
	bool wrote_elsewhere; /* to a socket that may answer, as a database does */
	pid_t pid;
	struct fixed_time_interval *interval;
	uint64_t length, returned_ns;
	uint64_t held_by_children; /* that count, when the interval opened */
	struct ft_socket source; /* where the request came from, as it was then; if known */
};

extern FT_THREAD_LOCAL struct ft_hold ft_hold;

/* Lets the Python binding use the next two. */
void ft_hold_init(void);

/* Around a hooked function, as a callback. The second takes what the first has returned. */
bool ft_hold_enter(struct fixed_time_interval *interval, uint64_t length);
void ft_hold_leave(bool was_inside);

/* Ends a hold that the thread has evidently left behind. */
void ft_hold_expire(void);

/* Takes the thread's open call off it, for a coroutine or a signal handler, and puts it back. */
struct ft_aside {
	struct ft_nest nest;
	struct ft_hold hold;
};

void ft_set_aside(struct ft_aside *aside);
void ft_take_back(struct ft_aside *aside);

/* What the thread is about to do, while it watches. */
void ft_hold_write(int fd);
void ft_hold_close(int fd);
void ft_hold_read(int fd);
void ft_hold_poll(int fd);
void ft_hold_wait_for_clients(void);
void ft_hold_exit(void); /* or exec */

/* A hooked function that has replied has read again, and got data. */
void ft_hold_reopen(int fd);

/* traffic.c, gate.S */

extern const char ft_gate_hold[], ft_gate_read[], ft_gate_exec_or_hold[];

/* Whether the policy has "until = reply". Nothing here runs otherwise. */
extern bool ft_holds_replies;

/* Call it for each object. */
void ft_traffic_watch(const struct ft_object *object);

/* For a call of syscall(). */
void ft_traffic_see(long number, const uint64_t *arguments);

#endif
#endif
