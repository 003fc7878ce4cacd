// SPDX-License-Identifier: MIT
/* Finds what other modules would let out of a protected location before a hold opens. */
#include "module.h"

/* The field in which @directive keeps its value, or NULL if this nginx lacks the directive. */
static void *setting(ngx_conf_t *cf, void **location, const char *directive)
{
	for (ngx_module_t **module = cf->cycle->modules; *module; module++) {
		ngx_command_t *command = (*module)->commands;

		for (; (*module)->type == NGX_HTTP_MODULE && command && command->name.len;
		     command++)
			if (!ngx_strcmp(command->name.data, directive))
				return (char *)location[(*module)->ctx_index] + command->offset;
	}
	return NULL;
}

/* For a directive whose field is a pointer: its value here, and in the server. */
static void compare(ngx_conf_t *cf, const char *directive, void **own, void **servers)
{
	ngx_http_core_srv_conf_t *server =
		ngx_http_conf_get_module_srv_conf(cf, ngx_http_core_module);
	void **field = setting(cf, ((ngx_http_conf_ctx_t *)cf->ctx)->loc_conf, directive);

	*own = field ? *field : NULL;
	*servers = field ? *(void **)setting(cf, server->ctx->loc_conf, directive) : NULL;
}

/* Any location that inherits the check answers the same question, at once if it is not held. */
static char *check_basic(ngx_conf_t *cf, const struct ft_location_conf *conf, const ngx_str_t *name)
{
	struct ft_server_conf *server =
		ngx_http_conf_get_module_srv_conf(cf, ngx_http_fixedtime_module);
	void *own, *servers;
	ngx_http_complex_value_t *realm;

	compare(cf, "auth_basic", &own, &servers);
	realm = own;
	if (conf->exempt || !own || own != servers || !ngx_strcmp(realm->value.data, "off"))
		return NGX_CONF_OK;
	*(conf->section ? &server->held_basic : &server->unheld_basic) = name;
	if (!server->held_basic || !server->unheld_basic)
		return NGX_CONF_OK;
	return FT_REJECT(
		cf,
		"fixedtime: \"%V\" inherits the auth_basic that \"%V\" holds, and answers unheld; give it \"fixedtime SECTION;\", \"auth_basic off;\" or \"fixedtime off;\"",
		server->unheld_basic, server->held_basic);
}

/* In a location, realip acts only after the hold has opened. */
static void check_real_address(ngx_conf_t *cf, const ngx_str_t *name)
{
	void *own, *servers;

	compare(cf, "set_real_ip_from", &own, &servers);
	if (own != servers)
		ngx_conf_log_error(
			NGX_LOG_WARN, cf, 0,
			"fixedtime: all clients of a proxy count as one in \"%V\"; move set_real_ip_from to the server",
			name);
}

/* nginx refuses a declared length as it finds the location, so that page would run unheld. */
static char *drop_page_for_413(ngx_conf_t *cf, ngx_http_core_loc_conf_t *core)
{
	ngx_array_t *inherited = core->error_pages;
	ngx_http_err_page_t *pages;

	if (!inherited)
		return NGX_CONF_OK;
	core->error_pages = ngx_array_create(cf->pool, inherited->nelts, sizeof(*pages));
	if (!core->error_pages)
		return NGX_CONF_ERROR;
	pages = core->error_pages->elts;
	for (ngx_uint_t i = 0; i < inherited->nelts; i++) {
		ngx_http_err_page_t *page = (ngx_http_err_page_t *)inherited->elts + i;

		if (page->status != NGX_HTTP_REQUEST_ENTITY_TOO_LARGE)
			pages[core->error_pages->nelts++] = *page;
	}
	return NGX_CONF_OK;
}

char *ft_location_check(ngx_conf_t *cf, const struct ft_location_conf *conf)
{
	ngx_http_core_loc_conf_t *core =
		ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
	struct ft_main_conf *main_conf =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_fixedtime_module);
	ngx_uint_t *dav = setting(cf, ((ngx_http_conf_ctx_t *)cf->ctx)->loc_conf, "dav_methods");

	main_conf->stores_puts |= dav && (*dav & NGX_HTTP_PUT);
	if (core->name.len && !core->noname && check_basic(cf, conf, &core->name) != NGX_CONF_OK)
		return NGX_CONF_ERROR;
	if (!conf->section)
		return NGX_CONF_OK;
	if (core->post_action.len)
		return FT_REJECT(
			cf,
			"fixedtime: post_action would overwrite the held reply of \"%V\"; use mirror",
			&core->name);
	check_real_address(cf, &core->name);
	return drop_page_for_413(cf, core);
}
