/* SPDX-License-Identifier: MIT */
/* What the module needs to know of a request, and does to it, apart from holding it. */
#ifndef FT_REQUEST_H
#define FT_REQUEST_H

#include "module.h"

/* As ngx_http_read_client_request_body(), in a form that suits the handlers that follow. */
ngx_int_t ft_request_read_body(ngx_http_request_t *r, ngx_http_client_body_handler_pt then);

/* The public length of its ticket, in bytes. */
uint64_t ft_request_length(const ngx_http_request_t *r);

/* Whether it is the kind of subrequest that auth_request makes. */
bool ft_request_is_a_question(const ngx_http_request_t *r);

/* Whether its upstream owes it something that nginx has room for. */
bool ft_request_awaits_upstream(const ngx_http_request_t *r);

/* Has nginx skip the 1xx replies of its upstream. Call it before that upstream is read. */
void ft_request_skip_interim(ngx_http_request_t *r);

#endif
