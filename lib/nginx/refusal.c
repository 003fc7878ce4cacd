// SPDX-License-Identifier: MIT
/* Answers 503 to a request that has no place, or no ticket. */
#include "refusal.h"

/* A flood that is refused at once asks again at once, and would keep the worker from all others. */
#define PROMPT_IN_A_SECOND 100
#define PAUSE_MS 250

/* With no hold open, an error page could pass the request to the upstream. */
static void send_503(ngx_http_request_t *r)
{
	r->error_page = 1;
	ngx_http_finalize_request(r, NGX_HTTP_SERVICE_UNAVAILABLE);
}

/* auth_request would turn its subrequest's 503 into a 500, and log each one. */
static void turn_away(ngx_http_request_t *r)
{
	if (r == r->main) {
		send_503(r);
		return;
	}
	r->main->write_event_handler = send_503;
	ngx_http_finalize_request(r, NGX_OK);
}

static void after_pause(ngx_http_request_t *r)
{
	if (!r->connection->write->delayed)
		turn_away(r);
}

void ft_refuse(struct ft_section_conf *section, ngx_http_request_t *r, const char *cause)
{
	section->refusals++;
	if (section->logged_at != ngx_time()) {
		section->logged_at = ngx_time();
		section->logged_refusals = section->refusals;
		ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
			      "fixedtime: refused a request of [%V], %ui so far: %s",
			      &section->name, section->refusals, cause);
	}
	if (section->refusals - section->logged_refusals < PROMPT_IN_A_SECOND) {
		turn_away(r);
		return;
	}
	r->write_event_handler = after_pause;
	r->connection->write->delayed = 1;
	ngx_add_timer(r->connection->write, PAUSE_MS);
}
