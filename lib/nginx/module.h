/* SPDX-License-Identifier: MIT */
/* The nginx module's configuration. */
#ifndef FT_MODULE_H
#define FT_MODULE_H

#include "gate.h"

#include <fixedtime.h>
#include <ngx_http.h>

/* A section of the policy. Every location that names it shares its places. */
struct ft_section_conf {
	ngx_str_t name; /* ends in a NUL, as each word of nginx's configuration does */
	struct ft_gate gate;
	struct fixed_time_interval *interval; /* only in a worker */
	uint64_t logged_overtimes;
	time_t logged_at;
	u_char *file; /* where it was first named */
	ngx_uint_t line;
	struct ft_section_conf *next;
};

struct ft_location_conf {
	struct ft_section_conf *section; /* NULL if the location is not protected */
	size_t buffer_limit;
};

extern ngx_module_t ngx_http_fixedtime_module;

#endif
