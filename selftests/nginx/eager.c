// SPDX-License-Identifier: MIT
/* An nginx module that refuses every request in the rewrite phase, as a firewall's rule may. */
#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

static ngx_int_t refuse(ngx_http_request_t *r)
{
	return NGX_HTTP_FORBIDDEN;
}

static ngx_int_t join(ngx_conf_t *cf)
{
	ngx_http_core_main_conf_t *core =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_http_handler_pt *handler =
		ngx_array_push(&core->phases[NGX_HTTP_REWRITE_PHASE].handlers);

	if (!handler)
		return NGX_ERROR;
	*handler = refuse;
	return NGX_OK;
}

static ngx_http_module_t context = { .postconfiguration = join };
static ngx_module_t module = { NGX_MODULE_V1, .ctx = &context, .type = NGX_HTTP_MODULE };

ngx_module_t *ngx_modules[] = { &module, NULL };
char *ngx_module_names[] = { "ngx_http_eager_module", NULL };
