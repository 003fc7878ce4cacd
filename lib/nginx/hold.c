// SPDX-License-Identifier: MIT
/*
 * The life of a protected request: its body is read, it waits for a place, it takes a
 * ticket, nginx serves it as usual into a buffer, and at the deadline the buffer is sent.
 *
 * nginx finalizes the request when the work ends. The hold's reference (r->count) keeps
 * that from closing the connection or reading the next request, and r->blocked does the
 * same where nginx terminates the request, which ignores references.
 */
#include "hold.h"

#include "reply.h"

/* A wake-up from idle. */
#define SPIN_NS 250000

#define LOOK_EVERY_MS 1000

struct hold {
	ngx_http_request_t *r;
	struct ft_section_conf *section;
	enum { QUEUED, WORKING, WAITING, OVER } state;
	bool terminated; /* nginx would have closed the connection, or reset the stream */
	bool abandoned; /* the client has reset the stream, or nginx is shutting down */
	struct ft_entrant entrant;
	struct fixed_time_ticket ticket;
	struct ft_alarm alarm;
	struct ft_reply reply;
	/* Looks for the work's end. As a timer, it also keeps a reloaded worker from exiting. */
	ngx_event_t look;
	ngx_event_handler_pt read_handler;
};

static ngx_uint_t open_holds;

static void close_hold(void *data)
{
	struct hold *hold = data;

	if (hold->state == OVER)
		return;
	hold->state = OVER;
	open_holds--;
	ft_alarm_cancel(&hold->alarm);
	if (hold->look.timer_set)
		ngx_del_timer(&hold->look);
	if (hold->look.posted) {
		ngx_delete_posted_event(&hold->look);
	}
	ft_gate_leave(&hold->entrant);
}

/* An internal redirect clears every module's context, but not the pool's clean-ups. */
static struct hold *find_hold(const ngx_http_request_t *r)
{
	for (ngx_pool_cleanup_t *each = r->pool->cleanup; open_holds && each; each = each->next)
		if (each->handler == close_hold && ((struct hold *)each->data)->state != OVER)
			return each->data;
	return NULL;
}

/*
 * nginx drops an upstream request when its client closes. Whether a client that has closed
 * only its own half still got a reply would then tell whether the work had ended by then.
 */
static void ignore_client(ngx_event_t *event)
{
	ngx_connection_t *c = event->data;
	struct hold *hold = find_hold(c->data);

	if (hold && (hold->r->stream || c->close))
		hold->abandoned |= c->error;
	if (hold && c->close)
		hold->read_handler(event);
	else
		ngx_http_block_reading(c->data);
}

/* nginx puts its own handler back for each error page. */
static void stop_listening(struct hold *hold)
{
	ngx_event_t *read = hold->r->connection->read;

	if (read->handler != ignore_client)
		hold->read_handler = read->handler;
	read->handler = ignore_client;
}

/* The library warns only on the standard error that nginx started with. */
static void log_overtimes(struct ft_section_conf *section)
{
	struct fixed_time_stats stats = { .size = sizeof(stats) };

	if (section->logged_at == ngx_time() || fixed_time_get_stats(section->interval, &stats) ||
	    stats.overtimes == section->logged_overtimes)
		return;
	section->logged_at = ngx_time();
	section->logged_overtimes = stats.overtimes;
	ngx_log_error(
		NGX_LOG_WARN, ngx_cycle->log, 0,
		"fixedtime: [%V] missed its deadline in %uL of %uL requests, and each overtime leaks; raise its budget, or lower admit=",
		&section->name, stats.overtimes, stats.calls);
}

static void release(struct hold *hold)
{
	ngx_http_request_t *r = hold->r;
	ngx_connection_t *c = r->connection;
	struct ft_section_conf *section = hold->section;
	ngx_int_t rc = NGX_ERROR;

	ngx_http_set_log_request(c->log, r);
	/* A terminated request may still have a whole reply, such as a filter's 416. */
	if (!hold->abandoned && !r->post_action &&
	    (!hold->terminated || hold->reply.complete || hold->reply.failure)) {
		if (hold->terminated)
			c->error = 0;
		rc = ft_reply_send(&hold->reply, r);
	}
	if (hold->abandoned)
		rc = NGX_HTTP_CLIENT_CLOSED_REQUEST;
	else if (hold->terminated || hold->reply.failure)
		rc = NGX_ERROR;

	close_hold(hold);
	c->read->handler = hold->read_handler;
	if (r->discard_body) {
		ngx_post_event(c->read, &ngx_posted_events);
	}
	r->blocked--;
	ngx_http_finalize_request(r, rc); /* may free the request, and the hold with it */
	ngx_http_run_posted_requests(c);
	log_overtimes(section);
}

static void await_deadline(void *data)
{
	struct hold *hold = data;
	uint64_t wake_ns;
	int error = fixed_time_ticket_wait(&hold->ticket, SPIN_NS, &wake_ns);

	if (error == -EAGAIN) {
		ft_alarm_set(&hold->alarm, wake_ns);
		return;
	}
	if (error) {
		ngx_log_error(NGX_LOG_ALERT, hold->look.log, 0, "fixedtime: %s",
			      fixed_time_error());
		hold->abandoned = true;
	}
	release(hold);
}

static void look(ngx_event_t *event)
{
	struct hold *hold = event->data;

	if (!event->timer_set)
		ngx_add_timer(event, LOOK_EVERY_MS);
	if (hold->state == WORKING && (hold->r->done || hold->terminated)) {
		hold->state = WAITING;
		await_deadline(hold);
	}
}

/* nginx has no hook for a request's finalization, but that follows its last output. */
static void look_soon(struct hold *hold)
{
	ngx_post_event(&hold->look, &ngx_posted_events);
}

static void note_termination(void *data)
{
	struct hold *hold = data;

	if (hold->state == OVER)
		return;
	hold->terminated = true;
	look_soon(hold);
}

static void refuse(struct hold *hold, const char *cause)
{
	ngx_log_error(NGX_LOG_ERR, hold->look.log, 0, "fixedtime: refused a request of [%V]: %s",
		      &hold->section->name, cause);
	close_hold(hold);
	ngx_http_finalize_request(hold->r, NGX_HTTP_SERVICE_UNAVAILABLE);
}

static void start_work(struct hold *hold)
{
	ngx_http_request_t *r = hold->r;
	ngx_http_cleanup_t *cleanup = ngx_http_cleanup_add(r, 0);

	r->read_event_handler = ngx_http_block_reading;
	r->write_event_handler = ngx_http_core_run_phases;
	if (!cleanup || fixed_time_ticket_take(hold->section->interval, 0, &hold->ticket)) {
		refuse(hold, cleanup ? fixed_time_error() : "out of memory");
		return;
	}
	cleanup->handler = note_termination;
	cleanup->data = hold;
	hold->state = WORKING;
	r->count++;
	r->blocked++;
	r->main_filter_need_in_memory = 1;
	ngx_http_core_run_phases(r);
}

static void leave_queue(void *data)
{
	struct hold *hold = data;
	ngx_connection_t *c = hold->r->connection;

	ngx_http_set_log_request(c->log, hold->r);
	start_work(hold);
	ngx_http_run_posted_requests(c);
}

static struct hold *open_hold(ngx_http_request_t *r)
{
	struct ft_location_conf *conf = ngx_http_get_module_loc_conf(r, ngx_http_fixedtime_module);
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, sizeof(struct hold));
	struct hold *hold = cleanup ? cleanup->data : NULL;

	if (!hold)
		return NULL;
	*hold = (struct hold){
		.r = r,
		.section = conf->section,
		.entrant = { .gate = &conf->section->gate, .admit = leave_queue, .data = hold },
		.alarm = { .ring = await_deadline, .data = hold },
		.reply = { .room = conf->buffer_limit },
		.look = { .handler = look, .data = hold, .log = r->connection->log },
	};
	cleanup->handler = close_hold;
	open_holds++;
	ngx_add_timer(&hold->look, LOOK_EVERY_MS);
	return hold;
}

/* Only now, so that a slow client uses up neither the budget nor a place. */
static void on_last_byte(ngx_http_request_t *r)
{
	struct hold *hold = open_hold(r);

	if (!hold) {
		ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
		return;
	}
	r->preserve_body = 1;
	ft_gate_enter(&hold->entrant);
	switch (hold->entrant.state) {
	case FT_ADMITTED:
		start_work(hold);
		break;
	case FT_QUEUED:
		r->read_event_handler = ngx_http_test_reading;
		r->write_event_handler = ngx_http_request_empty_handler;
		if (r->connection->read->ready) {
			ngx_post_event(r->connection->read, &ngx_posted_events);
		}
		break;
	case FT_OUTSIDE:
		refuse(hold, "its queue is full; raise admit= or queue=");
	}
}

ngx_int_t ft_hold_phase(ngx_http_request_t *r)
{
	struct ft_location_conf *conf = ngx_http_get_module_loc_conf(r, ngx_http_fixedtime_module);
	struct hold *hold = find_hold(r);
	ngx_int_t rc;

	if (hold)
		stop_listening(hold);
	if (hold || !conf->section)
		return NGX_DECLINED;
	if (r != r->main) {
		ngx_log_error(
			NGX_LOG_ERR, r->connection->log, 0,
			"fixedtime: a subrequest has no reply to hold; name [%V] in the location that the client requests",
			&conf->section->name);
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	}
	rc = ngx_http_read_client_request_body(r, on_last_byte);
	if (rc >= NGX_HTTP_SPECIAL_RESPONSE)
		return rc;
	ngx_http_finalize_request(r, NGX_DONE);
	return NGX_DONE;
}

ngx_int_t ft_hold_header_filter(ngx_http_request_t *r)
{
	struct hold *hold = r == r->main ? find_hold(r) : NULL;

	if (!hold || hold->state == QUEUED)
		return ft_next_header_filter(r);
	stop_listening(hold);
	look_soon(hold);
	return ft_reply_keep_header(&hold->reply, r);
}

ngx_int_t ft_hold_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
	struct hold *hold = find_hold(r);

	if (!hold || hold->state == QUEUED)
		return ft_next_body_filter(r, in);
	look_soon(hold);
	return ft_reply_keep_body(&hold->reply, r, in);
}
