/* SPDX-License-Identifier: MIT */
/* Admission: a section's places, queue and memory, which all workers share among the clients. */
#ifndef FT_GATE_H
#define FT_GATE_H

#include "alarm.h"

struct ft_gate {
	ngx_uint_t places; /* 0 gives each client places and a queue of its own */
	ngx_uint_t queue_limit;
	ngx_shm_zone_t *zone;
	ngx_queue_t waiters; /* this worker's, oldest first */
	struct ft_alarm retry;
	ngx_msec_t swept;
};

enum ft_standing { FT_OUTSIDE, FT_QUEUED, FT_ADMITTED, FT_REFUSED, FT_UNREAD };

struct ft_entrant {
	struct ft_gate *gate;
	enum ft_standing standing;
	struct ft_slot *slot; /* its entry in the shared table */
	size_t room; /* the memory for its reply, which entering may reduce */
	uint64_t admitted_ns; /* when its place came free, if it had to queue */
	ngx_queue_t link;
	/* Called from the event loop when the entrant, having queued, is admitted or refused. */
	void (*decided)(void *data);
	void *data;
};

/* A gate of the same name keeps its table across a reload, when old workers are still in it. */
ngx_int_t ft_gate_configure(ngx_conf_t *cf, struct ft_gate *gate, const ngx_str_t *name, void *tag);

/* Once in each worker. */
void ft_gate_open(struct ft_gate *gate);

/* Admits, queues or refuses the entrant, which comes from @address. */
void ft_gate_enter(struct ft_entrant *entrant, const struct sockaddr *address);

/*
 * Gives up its place, or its place in the queue, as of @when_ns. If it keeps @unread bytes
 * of a reply, they count against its client until a second call, with none.
 */
void ft_gate_leave(struct ft_entrant *entrant, size_t unread, uint64_t when_ns);

#endif
