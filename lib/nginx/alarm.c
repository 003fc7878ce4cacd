// SPDX-License-Identifier: MIT
/*
 * A worker's alarms, on one timerfd. nginx's own timers become a timeout of epoll_wait(),
 * in whole milliseconds from the latest event, so their phase would follow the work's end.
 */
#include "alarm.h"

#include <ngx_event.h>
#include <stdbool.h>
#include <sys/timerfd.h>

/* After ringing for this long, the worker serves its other connections before it goes on. */
#define TURN_NS (FT_NS_PER_MS / 2)

static ngx_rbtree_t alarms;
static ngx_rbtree_node_t sentinel;
static ngx_connection_t *timer;
static uint64_t armed_ns;
static bool ringing;

uint64_t ft_alarm_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * FT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static struct ft_alarm *earliest(void)
{
	return alarms.root == &sentinel ? NULL
					: (struct ft_alarm *)ngx_rbtree_min(alarms.root, &sentinel);
}

/* Zero disarms. Either way the descriptor stops being readable until the time comes. */
static void arm(uint64_t when_ns)
{
	struct itimerspec when = { .it_value = { (time_t)(when_ns / FT_NS_PER_S),
						 (long)(when_ns % FT_NS_PER_S) } };

	armed_ns = when_ns;
	if (timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &when, NULL))
		ngx_log_error(NGX_LOG_ALERT, timer->log, ngx_errno,
			      "fixedtime: timerfd_settime() failed");
}

static void ring_due(ngx_event_t *event)
{
	uint64_t start_ns = ft_alarm_now(), now_ns = start_ns;
	struct ft_alarm *alarm;

	ringing = true;
	while ((alarm = earliest()) && alarm->node.key <= now_ns && now_ns - start_ns < TURN_NS) {
		ft_alarm_cancel(alarm);
		alarm->ring(alarm->data);
		now_ns = ft_alarm_now();
	}
	ringing = false;
	arm(alarm ? alarm->node.key : 0);
}

void ft_alarm_set(struct ft_alarm *alarm, uint64_t when_ns)
{
	ft_alarm_cancel(alarm);
	alarm->node.key = when_ns;
	ngx_rbtree_insert(&alarms, &alarm->node);
	if (timer && !ringing && (!armed_ns || when_ns < armed_ns))
		arm(when_ns);
}

void ft_alarm_cancel(struct ft_alarm *alarm)
{
	if (alarm->node.key)
		ngx_rbtree_delete(&alarms, &alarm->node);
	alarm->node.key = 0;
}

ngx_int_t ft_alarms_open(ngx_cycle_t *cycle)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);

	if (fd < 0) {
		ngx_log_error(NGX_LOG_EMERG, cycle->log, ngx_errno,
			      "fixedtime: timerfd_create() failed");
		return NGX_ERROR;
	}
	timer = ngx_get_connection(fd, cycle->log);
	if (!timer) {
		close(fd);
		return NGX_ERROR;
	}
	ngx_rbtree_init(&alarms, &sentinel, ngx_rbtree_insert_value);
	timer->read->handler = ring_due;
	timer->read->log = timer->write->log = cycle->log;
	return ngx_add_event(timer->read, NGX_READ_EVENT, NGX_LEVEL_EVENT);
}

void ft_alarms_close(void)
{
	if (timer)
		ngx_close_connection(timer);
	timer = NULL;
}
