// SPDX-License-Identifier: MIT
/* Reads and sizes a request, and looks at its upstream. */
#include "request.h"

/* An ordinary request line and header fit in this, and add nothing to a ticket's length. */
#define FREE_HEAD 1024

/* "HTTP/1.1 103": the part that is the same in every status line, and the whole. */
#define VERSION "HTTP/1."
#define STATUS_END 12

ngx_int_t ft_request_read_body(ngx_http_request_t *r, ngx_http_client_body_handler_pt then)
{
	struct ft_main_conf *conf = ngx_http_get_module_main_conf(r, ngx_http_fixedtime_module);

	/* WebDAV renames the body's file, and ModSecurity opens it by its name. */
	r->request_body_in_file_only |= conf->stores_puts && r->method == NGX_HTTP_PUT;
	if (!r->request_body_in_persistent_file)
		r->request_body_in_persistent_file = r->request_body_in_clean_file = 1;
	r->preserve_body = 1;
	return ngx_http_read_client_request_body(r, then);
}

/* The parsed header is counted, since HTTP/2 can send a large one in a few bytes. */
static uint64_t head_length(const ngx_http_request_t *r)
{
	uint64_t length = r->unparsed_uri.len + r->headers_in.server.len;

	for (const ngx_list_part_t *part = &r->headers_in.headers.part; part; part = part->next) {
		const ngx_table_elt_t *fields = part->elts;

		for (ngx_uint_t i = 0; i < part->nelts; i++)
			length += fields[i].key.len + fields[i].value.len;
	}
	return length;
}

uint64_t ft_request_length(const ngx_http_request_t *r)
{
	uint64_t head = head_length(r->main), length = head > FREE_HEAD ? head - FREE_HEAD : 0;

	for (ngx_chain_t *in = r->request_body ? r->request_body->bufs : NULL; in; in = in->next)
		length += (uint64_t)ngx_buf_size(in->buf);
	return length;
}

bool ft_request_is_a_question(const ngx_http_request_t *r)
{
	return r->parent == r->main && r->waited && r->header_only && !r->main->header_sent;
}

bool ft_request_awaits_upstream(const ngx_http_request_t *r)
{
	const ngx_http_upstream_t *u = r->upstream;

	return u && u->peer.connection && !u->peer.connection->read->ready &&
	       (u->buffering || !u->header_sent);
}

/* Stands in for the upstream's parser until the final status line has begun. */
static ngx_int_t skip_interim(ngx_http_request_t *r)
{
	ngx_buf_t *in = &r->upstream->buffer;

	for (;;) {
		size_t length = (size_t)(in->last - in->pos);
		u_char *status, *end;

		if (memcmp(in->pos, VERSION, ngx_min(length, strlen(VERSION))) != 0)
			break;
		if (length < STATUS_END)
			return NGX_AGAIN;
		status = in->pos + STATUS_END - 3;
		if (status[0] != '1' || !memcmp(status, "101", 3))
			break;
		end = memmem(in->pos, length, CRLF CRLF, 4);
		if (!end)
			return NGX_AGAIN;
		in->last = ngx_movemem(in->pos, end + 4, (size_t)(in->last - end - 4));
	}
	r->upstream->process_header = ngx_http_get_module_ctx(r, ngx_http_fixedtime_module);
	return r->upstream->process_header(r);
}

/*
 * nginx takes a 1xx that it does not know for the final reply, whose body then lasts until
 * the upstream closes. On a kept-alive connection that is a minute, and the budget would follow.
 */
void ft_request_skip_interim(ngx_http_request_t *r)
{
	ngx_http_upstream_t *u = r->upstream;

	if (!u || !u->peer.connection || !u->state || u->state->bytes_received ||
	    u->process_header == skip_interim || ngx_strncmp(u->schema.data, "http", 4) != 0)
		return;
	ngx_http_set_ctx(r, u->process_header, ngx_http_fixedtime_module);
	u->process_header = skip_interim;
}
