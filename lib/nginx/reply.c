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

	/* After this header, nginx would copy the upstream's bytes past every filter. */
	if (status == NGX_HTTP_SWITCHING_PROTOCOLS)
		return fail(reply, r, NGX_HTTP_BAD_GATEWAY,
			    "an upgraded connection cannot be held; give it another location");
	if (r->method == NGX_HTTP_HEAD || status == NGX_HTTP_NO_CONTENT ||
	    status == NGX_HTTP_NOT_MODIFIED)
		r->header_only = 1;
	r->header_sent = 1;
	reply->has_header = true;
	reply->complete = r->header_only;
	return NGX_OK;
}

static ngx_buf_t *block_with_room(struct ft_reply *reply, ngx_pool_t *pool)
{
	ngx_chain_t *link = reply->last;

	if (link && link->buf->last < link->buf->end)
		return link->buf;
	link = ngx_alloc_chain_link(pool);
	if (!link)
		return NULL;
	*link = (ngx_chain_t){ .buf = ngx_create_temp_buf(pool, BLOCK_SIZE) };
	if (!link->buf)
		return NULL;
	*(reply->last ? &reply->last->next : &reply->first) = link;
	reply->last = link;
	return link->buf;
}

/* Leaves @from empty, which tells its owner that it may be used again. */
static ngx_int_t take(struct ft_reply *reply, ngx_http_request_t *r, ngx_buf_t *from)
{
	size_t size = (size_t)ngx_buf_size(from);

	if (size > reply->room)
		return fail(reply, r, NGX_HTTP_SERVICE_UNAVAILABLE,
			    "the reply is larger than its buffer; raise buffer=");
	if (size && !ngx_buf_in_memory(from))
		return fail(reply, r, NGX_HTTP_INTERNAL_SERVER_ERROR,
			    "another module sent a file that nginx had not read");
	reply->room -= size;
	while (size) {
		ngx_buf_t *block = block_with_room(reply, r->pool);
		size_t part;

		if (!block)
			return fail(reply, r, NGX_HTTP_SERVICE_UNAVAILABLE, "out of memory");
		part = ngx_min(size, (size_t)(block->end - block->last));
		block->last = ngx_cpymem(block->last, from->pos, part);
		from->pos += part;
		size -= part;
	}
	if (from->in_file)
		from->file_pos = from->file_last;
	reply->complete |= from->last_buf;
	return NGX_OK;
}

ngx_int_t ft_reply_keep_body(struct ft_reply *reply, ngx_http_request_t *r, ngx_chain_t *in)
{
	ngx_int_t rc = reply->failure ? NGX_ERROR : NGX_OK;

	for (; in && rc == NGX_OK; in = in->next)
		rc = take(reply, r, in->buf);
	return rc;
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

	if (reply->failure)
		replace_by_failure(reply, r);
	else if (!reply->has_header)
		return NGX_ERROR;
	r->header_sent = 0;
	rc = ft_next_header_filter(r);
	if (rc == NGX_ERROR || rc > NGX_OK || r->header_only)
		return rc;

	/* A body that the upstream cut short stays unfinished, so that the client can tell. */
	reply->end.last_buf = reply->complete;
	reply->end.flush = !reply->complete;
	reply->end_link.buf = &reply->end;
	*(reply->last ? &reply->last->next : &reply->first) = &reply->end_link;
	return ft_next_body_filter(r, reply->first);
}
