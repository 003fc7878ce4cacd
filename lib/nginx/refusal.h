/* SPDX-License-Identifier: MIT */
/* The module's own 503. */
#ifndef FT_REFUSAL_H
#define FT_REFUSAL_H

#include "module.h"

/* @r is a main request or auth_request's subrequest. It may be freed by the time this returns. */
void ft_refuse(struct ft_section_conf *section, ngx_http_request_t *r, const char *cause);

#endif
