/* SPDX-License-Identifier: MIT */
/* Where nginx hands a request and its reply to the module. */
#ifndef FT_HOLD_H
#define FT_HOLD_H

#include "module.h"

/* Once in each worker. */
void ft_holds_start(void);

bool ft_hold_is_open(const ngx_http_request_t *r);

/* The first handler of the rewrite phase, since "return" and other modules answer from there. */
ngx_int_t ft_hold_phase(ngx_http_request_t *r);

ngx_int_t ft_hold_header_filter(ngx_http_request_t *r);
ngx_int_t ft_hold_body_filter(ngx_http_request_t *r, ngx_chain_t *in);

#endif
