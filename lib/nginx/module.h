/* SPDX-License-Identifier: MIT */
/* The nginx module's configuration. */
#ifndef FT_MODULE_H
#define FT_MODULE_H

#include "gate.h"

#include <fixedtime.h>
#include <ngx_http.h>
#include <stdbool.h>

#define FT_MAX_STATUS 599

/* A section of the policy. Every location that names it shares its places. */
struct ft_section_conf {
	ngx_str_t name; /* ends in a NUL, as each word of nginx's configuration does */
	struct ft_gate gate;
	struct fixed_time_interval *interval; /* only in a worker */
	bool takes_length;
	ngx_uint_t refusals, logged_refusals; /* this worker's */
	time_t logged_at;
	u_char *file; /* where it was first named */
	ngx_uint_t line;
	struct ft_section_conf *next;
};

struct ft_main_conf {
	struct ft_prefork *policy;
	struct ft_section_conf *sections;
	bool stores_puts; /* some location has "dav_methods PUT" */
};

struct ft_server_conf {
	/* A protected and an unprotected location that inherit the server's auth_basic. */
	const ngx_str_t *held_basic, *unheld_basic;
};

struct ft_location_conf {
	struct ft_section_conf *section; /* NULL if the location is not protected */
	bool exempt; /* by "fixedtime off" */
	size_t buffer_limit;
	ngx_uint_t unheld_methods; /* a mask of nginx's bits */
	bool *releases; /* by status, or NULL */
};

extern ngx_module_t ngx_http_fixedtime_module;

#define FT_REJECT(cf, ...) (ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, __VA_ARGS__), NGX_CONF_ERROR)

/* The handler of the directive "fixedtime". */
char *ft_directive_parse(ngx_conf_t *cf, ngx_command_t *command, void *data);

/* Checks a merged location against what other modules do in it. */
char *ft_location_check(ngx_conf_t *cf, const struct ft_location_conf *conf);

#endif
