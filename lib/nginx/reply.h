/* SPDX-License-Identifier: MIT */
/* A reply that has been produced and not yet sent. */
#ifndef FT_REPLY_H
#define FT_REPLY_H

#include "module.h"

struct ft_reply {
	size_t room; /* the bytes of body that it may still take */
	size_t kept;
	ngx_chain_t *first, *last;
	bool full; /* the chain ends in buffers that are still nginx's, which waits for them */
	ngx_buf_t end;
	ngx_chain_t end_link;
	bool has_header, complete;
	ngx_uint_t failure; /* the status that replaces it, if it could not be kept */
};

/* The filters below the module's own, which write to the client. */
extern ngx_http_output_header_filter_pt ft_next_header_filter;
extern ngx_http_output_body_filter_pt ft_next_body_filter;

/* These answer as those filters would for a client that takes @room bytes, and then pauses. */
ngx_int_t ft_reply_keep_header(struct ft_reply *reply, ngx_http_request_t *r);
ngx_int_t ft_reply_keep_body(struct ft_reply *reply, ngx_http_request_t *r, ngx_chain_t *in);

/* Returns the code to finalize the request with. If the reply is full, nginx goes on with it. */
ngx_int_t ft_reply_send(struct ft_reply *reply, ngx_http_request_t *r);

#endif
