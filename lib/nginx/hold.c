// SPDX-License-Identifier: MIT
/*
 * The life of a protected request: its body is read, it waits for a place, it takes a
 * ticket, nginx serves it as usual into a buffer, and at the deadline the buffer is sent.
 * If the protected request is auth_request's question, it is the main request that is
 * kept from going on until the deadline.
 *
 * nginx finalizes the request when the work ends. The hold's reference (r->count) keeps
 * that from closing the connection or reading the next request, and r->blocked does the
 * same where nginx terminates the request, which ignores references.
 */
#include "hold.h"

#include "arrival.h"
#include "core/private.h"
#include "refusal.h"
#include "reply.h"
#include "request.h"

/* A wake-up from idle. */
#define SPIN_NS 250000

#define STAY_MS 60000

struct hold {
	ngx_http_request_t *r; /* the main request */
	ngx_http_request_t *work; /* the same, or its question */
	ngx_array_t parts; /* @work, and the subrequests made since */
	const struct ft_location_conf *conf;
	enum { ENTERING, WORKING, WAITING, OVER } state;
	ngx_queue_t link; /* while it is working */
	bool has_mirror;
	bool terminated; /* nginx would have closed the connection, or reset the stream */
	bool abandoned; /* the client has reset the stream, or nginx is shutting down */
	struct ft_entrant entrant;
	struct fixed_time_ticket ticket;
	struct ft_alarm alarm;
	struct ft_reply reply;
	/* What the hold changes in nginx's structures, and puts back. */
	bool error_page;
	ngx_msec_t connected_at;
	ngx_event_handler_pt read_handler;
	ngx_http_event_handler_pt write_handler;
};

static ngx_uint_t open_holds;
static ngx_queue_t working = { &working, &working };
static ngx_int_t (*process_events)(ngx_cycle_t *cycle, ngx_msec_t timer, ngx_uint_t flags);

static void stay_on(ngx_event_t *event)
{
	ngx_add_timer(event, STAY_MS);
}

/* A worker that was told to quit does so once it has no timer, and alarms do not count. */
static ngx_event_t stay = { .handler = stay_on };

static void close_hold(struct hold *hold)
{
	if (hold->state == WORKING) {
		ngx_queue_remove(&hold->link);
	}
	if (hold->state != OVER && !--open_holds)
		ngx_del_timer(&stay);
	hold->state = OVER;
	ft_alarm_cancel(&hold->alarm);
}

static void free_hold(void *data)
{
	struct hold *hold = data;

	close_hold(hold);
	ft_gate_leave(&hold->entrant, 0, ft_alarm_now());
}

/* An internal redirect clears every module's context, but not the pool's clean-ups. */
static struct hold *find_hold(const ngx_http_request_t *r)
{
	for (ngx_pool_cleanup_t *each = r->pool->cleanup; open_holds && each; each = each->next)
		if (each->handler == free_hold && ((struct hold *)each->data)->state != OVER)
			return each->data;
	return NULL;
}

/* The request's hold, if its clock is running. */
static struct hold *running_hold(const ngx_http_request_t *r)
{
	struct hold *hold = find_hold(r);

	return hold && hold->state != ENTERING ? hold : NULL;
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

/*
 * nginx puts its own handler back whenever a request or a subrequest ends with an error
 * status. A redirect or a header always follows at once, and each comes here again.
 */
static void stop_listening(struct hold *hold)
{
	ngx_event_t *read = hold->r->connection->read;

	if (read->handler != ignore_client)
		hold->read_handler = read->handler;
	read->handler = ignore_client;
}

/* Gives the request back to nginx. The caller must still drop the hold's reference. */
static void let_go(struct hold *hold, uint64_t ended_ns)
{
	ngx_http_request_t *r = hold->r;
	ngx_connection_t *c = r->connection;

	close_hold(hold);
	ft_gate_leave(&hold->entrant, hold->reply.kept, ended_ns);
	c->start_time = hold->connected_at;
	c->read->handler = hold->read_handler;
	if (r->discard_body) {
		ngx_post_event(c->read, &ngx_posted_events);
	}
	if (hold->work != r)
		r->write_event_handler = hold->write_handler;
	r->blocked--;
}

/* Returns the code to finalize the request with, or NGX_DONE if it has more to do. */
static ngx_int_t answer(struct hold *hold)
{
	ngx_http_request_t *r = hold->r;
	struct ft_reply *reply = &hold->reply;
	ngx_int_t rc;

	if (hold->abandoned)
		return NGX_HTTP_CLIENT_CLOSED_REQUEST;
	if (hold->work != r)
		return hold->terminated || reply->full ? NGX_ERROR : NGX_DONE;
	/*
	 * A terminated request may still have a whole reply, such as a filter's 416. If a mirror
	 * may have terminated it, that would tell which of the two had been quicker.
	 */
	if (r->post_action ||
	    (hold->terminated && (hold->has_mirror || !(reply->complete || reply->failure))))
		return NGX_ERROR;
	if (hold->terminated)
		r->connection->error = 0;
	rc = ft_reply_send(reply, r);
	if (hold->terminated || reply->failure)
		return NGX_ERROR;
	return reply->full && rc != NGX_ERROR ? NGX_DONE : rc;
}

static void release(struct hold *hold)
{
	ngx_http_request_t *r = hold->r;
	ngx_connection_t *c = r->connection;
	ngx_int_t rc;

	ngx_http_set_log_request(c->log, r);
	rc = answer(hold);
	/* Sending is slower after some work, and a queue would add that up over its requests. */
	let_go(hold, ft_ticket_deadline(&hold->ticket));
	/* Either may free the request, and the hold with it. */
	if (rc == NGX_DONE && r->count > 1) {
		r->count--;
		c->write->handler(c->write);
	} else {
		ngx_http_finalize_request(r, rc);
		ngx_http_run_posted_requests(c);
	}
}

/* The reply's status is one that needs no hiding, so nginx goes on as if there were no hold. */
static void release_at_once(struct hold *hold)
{
	uint64_t due_ns;

	/* A profile must count this work too, or in service it would raise the budget. */
	fixed_time_ticket_due(&hold->ticket, &due_ns);
	let_go(hold, ft_alarm_now());
	hold->r->count--;
}

/*
 * The work is all that could delay the reply, the close or the connection's next request:
 * mirrors, threads and what follows the last byte, too. Each has a reference to the request.
 */
static bool has_ended(const struct hold *hold)
{
	ngx_http_request_t *r = hold->r, **parts = hold->parts.elts;

	if (r->blocked > 1)
		return false;
	if (hold->terminated)
		return true;
	if (hold->work != r)
		return hold->work->done;
	if (!hold->reply.full)
		return r->count == 1 + r->discard_body;
	/* A reply that has filled its buffer cannot end before it is released. */
	for (ngx_uint_t i = 0; i < hold->parts.nelts; i++)
		if (ft_request_awaits_upstream(parts[i]))
			return false;
	return !r->posted_requests;
}

static void end_work(struct hold *hold)
{
	uint64_t due_ns;

	ngx_queue_remove(&hold->link);
	hold->state = WAITING;
	fixed_time_ticket_due(&hold->ticket, &due_ns);
}

/* Watching work that goes on lets its miss raise the budget of the replies that are waiting. */
static void on_alarm(void *data)
{
	struct hold *hold = data;
	uint64_t wake_ns;
	int error;

	if (hold->state == WORKING && has_ended(hold))
		end_work(hold);
	if (hold->state == WORKING) {
		ft_ticket_watch(&hold->ticket, &wake_ns);
		ft_alarm_set(&hold->alarm, wake_ns);
		return;
	}
	error = fixed_time_ticket_wait(&hold->ticket, SPIN_NS, &wake_ns);
	if (error == -EAGAIN) {
		ft_alarm_set(&hold->alarm, wake_ns);
		return;
	}
	if (error) {
		ngx_log_error(NGX_LOG_ALERT, hold->r->connection->log, 0, "fixedtime: %s",
			      fixed_time_error());
		hold->abandoned = true;
	}
	release(hold);
}

/* nginx has no hook for a request's end, so this runs whenever the worker is about to wait. */
static void look_at_work(void)
{
	for (ngx_queue_t *link = working.next, *next; link != &working; link = next) {
		struct hold *hold = ngx_queue_data(link, struct hold, link);
		ngx_http_request_t **parts = hold->parts.elts;

		next = link->next;
		if (has_ended(hold))
			end_work(hold);
		else
			for (ngx_uint_t i = 0; i < hold->parts.nelts; i++)
				ft_request_skip_interim(parts[i]);
		if (hold->state == WAITING || !hold->alarm.node.key)
			ft_alarm_set(&hold->alarm, ft_alarm_now());
	}
}

static ngx_int_t look_and_wait(ngx_cycle_t *cycle, ngx_msec_t timer, ngx_uint_t flags)
{
	ngx_int_t rc;

	look_at_work();
	rc = process_events(cycle, timer, flags | NGX_POST_EVENTS);
	ft_arrivals_note(cycle);
	/* nginx would have run these before its timers. */
	if (!(flags & NGX_POST_EVENTS)) {
		ngx_event_process_posted(cycle, &ngx_posted_accept_events);
		ngx_event_process_posted(cycle, &ngx_posted_events);
	}
	return rc;
}

static void note_termination(void *data)
{
	struct hold *hold = data;

	if (hold->state == OVER)
		return;
	hold->terminated = true;
	/* Its subrequests have lost their upstreams, and nginx before 1.25.4 would still run them. */
	hold->r->posted_requests = NULL;
	hold->r->connection->write->handler = ngx_http_empty_handler;
}

static void refuse(struct hold *hold, const char *cause)
{
	free_hold(hold);
	ft_refuse(hold->conf->section, hold->work, cause);
}

static bool add_part(struct hold *hold, ngx_http_request_t *r)
{
	ngx_http_request_t **part = ngx_array_push(&hold->parts);

	if (part)
		*part = r;
	hold->has_mirror |= r->background;
	return part;
}

static void start_work(struct hold *hold, uint64_t arrived_ns)
{
	ngx_http_request_t *r = hold->r, *work = hold->work;
	struct ft_section_conf *section = hold->conf->section;
	uint64_t length = section->takes_length ? ft_request_length(work) : 0;
	ngx_http_cleanup_t *cleanup = ngx_http_cleanup_add(r, 0);

	work->read_event_handler = ngx_http_block_reading;
	work->write_event_handler = ngx_http_request_empty_handler;
	if (hold->entrant.standing == FT_REFUSED) {
		refuse(hold, "its queue is full, or its client has too many unread replies");
		return;
	}
	if (!cleanup || fixed_time_ticket_take(section->interval, length, &hold->ticket)) {
		refuse(hold, cleanup ? fixed_time_error() : "out of memory");
		return;
	}
	ft_ticket_backdate(&hold->ticket, arrived_ns);
	cleanup->handler = note_termination;
	cleanup->data = hold;
	hold->state = WORKING;
	hold->reply.room = hold->entrant.room;
	ngx_queue_insert_tail(&working, &hold->link);
	r->count++;
	r->blocked++;
	/* Each redirect tests keepalive_time anew, so "Connection: close" could date it. */
	hold->connected_at = r->connection->start_time;
	r->connection->start_time = ngx_current_msec;
	if (work != r) {
		hold->write_handler = r->write_event_handler;
		r->write_event_handler = ngx_http_request_empty_handler;
	}
	work->write_event_handler = ngx_http_core_run_phases;
	ngx_http_core_run_phases(work);
}

static void leave_queue(void *data)
{
	struct hold *hold = data;
	ngx_connection_t *c = hold->r->connection;

	ngx_http_set_log_request(c->log, hold->work);
	start_work(hold, hold->entrant.admitted_ns);
	ngx_http_run_posted_requests(c);
}

/* Only now, so that a slow client uses up neither the budget nor a place. */
static void on_last_byte(ngx_http_request_t *r)
{
	struct hold *hold = find_hold(r);

	if (!hold)
		return;
	r->error_page = hold->error_page;
	ft_gate_enter(&hold->entrant, r->connection->sockaddr);
	if (hold->entrant.standing != FT_QUEUED) {
		start_work(hold, ft_arrival_of(r->connection));
		return;
	}
	r->read_event_handler = ngx_http_test_reading;
	r->write_event_handler = ngx_http_request_empty_handler;
	if (r->connection->read->ready) {
		ngx_post_event(r->connection->read, &ngx_posted_events);
	}
}

static bool open_hold(ngx_http_request_t *r, const struct ft_location_conf *conf)
{
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(r->pool, sizeof(struct hold));
	struct hold *hold = cleanup ? cleanup->data : NULL;

	if (!hold)
		return false;
	*hold = (struct hold){
		.r = r->main,
		.work = r,
		.conf = conf,
		.entrant = { .gate = &conf->section->gate,
			     .room = r == r->main ? conf->buffer_limit : 0,
			     .decided = leave_queue,
			     .data = hold },
		.alarm = { .ring = on_alarm, .data = hold },
		.error_page = r->error_page,
	};
	if (ngx_array_init(&hold->parts, r->pool, 2, sizeof(void *)) != NGX_OK)
		return false;
	cleanup->handler = free_hold;
	if (!open_holds++)
		stay_on(&stay);
	/* If the body is bad, its error page would run with no clock running. */
	r->error_page = 1;
	return true;
}

ngx_int_t ft_hold_phase(ngx_http_request_t *r)
{
	struct ft_location_conf *conf = ngx_http_get_module_loc_conf(r, ngx_http_fixedtime_module);
	struct hold *hold = running_hold(r);
	ngx_int_t rc;

	if (hold) {
		stop_listening(hold);
		return add_part(hold, r) ? NGX_DECLINED : NGX_ERROR;
	}
	if (!conf->section || (r->main->method & conf->unheld_methods))
		return NGX_DECLINED;
	if (find_hold(r) || (r != r->main && !ft_request_is_a_question(r))) {
		ngx_log_error(
			NGX_LOG_ERR, r->connection->log, 0,
			"fixedtime: only auth_request's subrequest can be held by itself; name [%V] in the location that the client requests",
			&conf->section->name);
		r->error_page = 1;
		return NGX_HTTP_INTERNAL_SERVER_ERROR;
	}
	if (!open_hold(r, conf))
		return NGX_ERROR;
	if (r != r->main) {
		on_last_byte(r);
		return NGX_DONE;
	}
	rc = ft_request_read_body(r, on_last_byte);
	if (rc >= NGX_HTTP_SPECIAL_RESPONSE)
		return rc;
	ngx_http_finalize_request(r, NGX_DONE);
	/* Work that is over already must not be charged with the worker's other events. */
	look_at_work();
	return NGX_DONE;
}

ngx_int_t ft_hold_header_filter(ngx_http_request_t *r)
{
	struct hold *hold = running_hold(r);
	ngx_uint_t status = r->headers_out.status;

	if (!hold)
		return ft_next_header_filter(r);
	stop_listening(hold);
	if (r == hold->work && !hold->terminated && hold->conf->releases &&
	    status <= FT_MAX_STATUS && hold->conf->releases[status])
		release_at_once(hold);
	else if (r == hold->r)
		return ft_reply_keep_header(&hold->reply, r);
	return ft_next_header_filter(r);
}

ngx_int_t ft_hold_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
	struct hold *hold = running_hold(r);

	return hold ? ft_reply_keep_body(&hold->reply, r, in) : ft_next_body_filter(r, in);
}

bool ft_hold_is_open(const ngx_http_request_t *r)
{
	return running_hold(r);
}

void ft_holds_start(void)
{
	stay.log = ngx_cycle->log;
	stay.data = (void *)ngx_cycle; /* the debug log reads through it */
	process_events = ngx_event_actions.process_events;
	ngx_event_actions.process_events = look_and_wait;
}
