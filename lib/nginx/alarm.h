/* SPDX-License-Identifier: MIT */
/* Timers at absolute times of CLOCK_MONOTONIC, in nanoseconds. */
#ifndef FT_ALARM_H
#define FT_ALARM_H

#include <ngx_config.h>
#include <ngx_core.h>

#define FT_NS_PER_MS 1000000ULL
#define FT_NS_PER_S 1000000000ULL

struct ft_alarm {
	ngx_rbtree_node_t node; /* its key is 0 unless the alarm is set */
	void (*ring)(void *data);
	void *data;
};

/* Once in each worker. */
ngx_int_t ft_alarms_open(ngx_cycle_t *cycle);
void ft_alarms_close(void);

uint64_t ft_alarm_now(void);

/* The alarm rings from the event loop, even if @when_ns has passed. */
void ft_alarm_set(struct ft_alarm *alarm, uint64_t when_ns);
void ft_alarm_cancel(struct ft_alarm *alarm);

#endif
