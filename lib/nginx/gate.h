/* SPDX-License-Identifier: MIT */
/* Admission: a section's places and its queue, which all of nginx's workers share. */
#ifndef FT_GATE_H
#define FT_GATE_H

#include "alarm.h"

struct ft_gate {
	ngx_uint_t places, queue_limit;
	ngx_shm_zone_t *zone;
	ngx_queue_t waiters; /* this worker's, oldest first */
	struct ft_alarm retry;
	ngx_msec_t swept;
};

struct ft_entrant {
	struct ft_gate *gate;
	enum { FT_OUTSIDE, FT_QUEUED, FT_ADMITTED } state;
	ngx_queue_t link;
	uint64_t arrival_ns;
	void (*admit)(void *data); /* called from the event loop when its wait is over */
	void *data;
};

/* A gate of the same name keeps its count across a reload, when old workers are still in it. */
ngx_int_t ft_gate_configure(ngx_conf_t *cf, struct ft_gate *gate, const ngx_str_t *name, void *tag);

/* Once in each worker. */
void ft_gate_open(struct ft_gate *gate);

/* Sets the entrant's state. It stays outside if the queue is full. */
void ft_gate_enter(struct ft_entrant *entrant);

/* Gives up its place, or its place in the queue, if it has either. */
void ft_gate_leave(struct ft_entrant *entrant);

#endif
