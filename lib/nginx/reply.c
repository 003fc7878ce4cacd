// SPDX-License-Identifier: MIT
/* Keeps a reply's header and body, and sends them as one. */
#include "reply.h"

/* The body is cut anew, or its frames and records would show how the upstream wrote it. */
#define BLOCK_SIZE 4096

ngx_http_output_header_filter_pt ft_next_header_filter;
ngx_http_output_body_filter_pt ft_next_body_filter;

/* The error stops the upstream, which might otherwise stream for ever. */
static ngx_int_t fail(struct ft_reply *reply, ngx_http_request_t *r, ngx_uint_t status,
		      const char *cause)
{
	if (!reply->failure) {
		reply->failure = status;
		ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "fixedtime: %s", cause);
	}
	return NGX_ERROR;
}

ngx_int_t ft_reply_keep_header(struct ft_reply *reply, ngx_http_request_t *r)
{
	ngx_uint_t status = r->headers_out.status;
	ngx_http_upstream_t *u = r->upstream;

	/* After this header, nginx would copy the upstream's bytes past every filter. */
	if (status == NGX_HTTP_SWITCHING_PROTOCOLS || (u && u->upgrade))
		return fail(reply, r, NGX_HTTP_BAD_GATEWAY,
			    "an upgraded connection cannot be held; give it another location");
	if (r->method == NGX_HTTP_HEAD || status == NGX_HTTP_NO_CONTENT ||
	    status == NGX_HTTP_NOT_MODIFIED)
		r->header_only = 1;
	/* What does not fit then goes to nginx's temporary file, and the upstream need not wait. */
	if (u && u->conf && u->conf->change_buffering && !u->cacheable && !u->store)
		u->buffering = 1;
	r->main_filter_need_in_memory = 1;
	r->header_sent = 1;
	reply->has_header = true;
	reply->complete = r->header_only;
	return NGX_OK;
}

static bool append(struct ft_reply *reply, ngx_pool_t *pool, ngx_buf_t *buffer)
{
	ngx_chain_t *link = buffer ? ngx_alloc_chain_link(pool) : NULL;

	if (!link)
		return false;
	*link = (ngx_chain_t){ .buf = buffer };
	*(reply->last ? &reply->last->next : &reply->first) = link;
	reply->last = link;
	return true;
}

/* Copies what there is room for. An empty @from tells its owner that it may be used again. */
static bool copy(struct ft_reply *reply, ngx_pool_t *pool, ngx_buf_t *from)
{
	while (ngx_buf_in_memory(from) && from->pos < from->last && reply->kept < reply->room) {
		size_t space = BLOCK_SIZE - reply->kept % BLOCK_SIZE;
		size_t part = ngx_min((size_t)(from->last - from->pos), space);

		if (space == BLOCK_SIZE &&
		    !append(reply, pool, ngx_create_temp_buf(pool, BLOCK_SIZE)))
			return false;
		part = ngx_min(part, reply->room - reply->kept);
		reply->last->buf->last = ngx_cpymem(reply->last->buf->last, from->pos, part);
		reply->kept += part;
		from->pos += part;
		if (from->in_file)
			from->file_pos += (off_t)part;
	}
	return true;
}

static bool take(struct ft_reply *reply, ngx_pool_t *pool, ngx_buf_t *from)
{
	if (!reply->full && !copy(reply, pool, from))
		return false;
	reply->full |= ngx_buf_size(from) != 0;
	reply->complete |= from->last_buf;
	return !reply->full || append(reply, pool, from);
}

ngx_int_t ft_reply_keep_body(struct ft_reply *reply, ngx_http_request_t *r, ngx_chain_t *in)
{
	if (reply->failure)
		return NGX_ERROR;
	for (; in; in = in->next)
		if (!take(reply, r->pool, in->buf))
			return fail(reply, r, NGX_HTTP_SERVICE_UNAVAILABLE, "out of memory");
	if (!reply->full)
		return NGX_OK;
	/* This is how nginx's own filter pauses a reply for limit_rate. */
	r->connection->write->delayed = 1;
	r->connection->buffered |= NGX_HTTP_WRITE_BUFFERED;
	return NGX_AGAIN;
}

static void replace_by_failure(const struct ft_reply *reply, ngx_http_request_t *r)
{
	ngx_http_clean_header(r);
	r->headers_out.status = r->err_status = reply->failure;
	r->headers_out.content_length_n = 0;
	r->header_only = 1;
	r->expect_trailers = 0;
	r->keepalive = 0;
}

ngx_int_t ft_reply_send(struct ft_reply *reply, ngx_http_request_t *r)
{
	ngx_int_t rc;

	if (reply->full) {
		r->connection->write->delayed = 0;
		r->connection->buffered &= ~NGX_HTTP_WRITE_BUFFERED;
	}
	if (reply->failure)
		replace_by_failure(reply, r);
	else if (!reply->has_header)
		return NGX_ERROR;
	r->header_sent = 0;
	rc = ft_next_header_filter(r);
	if (rc == NGX_ERROR || rc > NGX_OK || r->header_only)
		return rc;
	if (reply->full)
		return ft_next_body_filter(r, reply->first);

	/* A body that the upstream cut short stays unfinished, so that the client can tell. */
	reply->end.last_buf = reply->complete;
	reply->end.flush = !reply->complete;
	reply->end_link.buf = &reply->end;
	*(reply->last ? &reply->last->next : &reply->first) = &reply->end_link;
	return ft_next_body_filter(r, reply->first);
}
