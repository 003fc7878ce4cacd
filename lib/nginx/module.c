// SPDX-License-Identifier: MIT
/* The nginx module's directives, and its start in the master and in each worker. */
#include "module.h"

#include "arrival.h"
#include "core/prefork.h"
#include "core/private.h"
#include "hold.h"
#include "reply.h"

#include <link.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Under the kernel's default of 700 us or more, and over the spin at the end of a hold. */
#define SLICE_NS 500000

#define DEFAULT_QUEUE 128
#define DEFAULT_BUFFER (1 << 20)

static void free_policy(void *policy)
{
	ft_prefork_free(policy);
}

static char *set_policy(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(cf->pool, 0);
	ngx_str_t path = ((ngx_str_t *)cf->args->elts)[1];
	struct ft_main_conf *conf = data;
	char absolute[PATH_MAX];

	if (conf->policy)
		return "is duplicate";
	if (!cleanup || ngx_conf_full_name(cf->cycle, &path, 1) != NGX_OK)
		return NGX_CONF_ERROR;
	/* nginx's prefix may be relative. A link stays one, so that it can be pointed elsewhere. */
	if (path.data[0] == '/' || !getcwd(absolute, sizeof(absolute)))
		absolute[0] = '\0';
	*ngx_slprintf((u_char *)absolute + strlen(absolute), (u_char *)absolute + PATH_MAX - 1,
		      "%s%V", absolute[0] ? "/" : "", &path) = '\0';
	if (ft_prefork_read(absolute, &conf->policy))
		return FT_REJECT(cf, "fixedtime: %s", fixed_time_error());
	cleanup->handler = free_policy;
	cleanup->data = conf->policy;
	return NGX_CONF_OK;
}

static void *create_main_conf(ngx_conf_t *cf)
{
	return ngx_pcalloc(cf->pool, sizeof(struct ft_main_conf));
}

/* At the end of the http block, so that the directives may come in any order. */
static char *check_sections(ngx_conf_t *cf, void *data)
{
	struct ft_main_conf *conf = data;

	for (struct ft_section_conf *section = conf->sections; section; section = section->next) {
		ngx_conf_init_uint_value(section->gate.places, 0);
		ngx_conf_init_uint_value(section->gate.queue_limit, DEFAULT_QUEUE);
		if (conf->policy && !ft_prefork_check(conf->policy, (char *)section->name.data))
			continue;
		ngx_log_error(
			NGX_LOG_EMERG, cf->log, 0, "fixedtime: %s in %s:%ui",
			conf->policy ? fixed_time_error()
				     : "there is no policy; add \"fixedtime_policy FILE;\" to http",
			section->file, section->line);
		return NGX_CONF_ERROR;
	}
	return NGX_CONF_OK;
}

static void *create_server_conf(ngx_conf_t *cf)
{
	return ngx_pcalloc(cf->pool, sizeof(struct ft_server_conf));
}

static void *create_location_conf(ngx_conf_t *cf)
{
	struct ft_location_conf *conf = ngx_palloc(cf->pool, sizeof(*conf));

	if (conf)
		*conf = (struct ft_location_conf){ .section = NGX_CONF_UNSET_PTR,
						   .buffer_limit = DEFAULT_BUFFER };
	return conf;
}

static char *merge_location_conf(ngx_conf_t *cf, void *outer_data, void *data)
{
	struct ft_location_conf *outer = outer_data, *conf = data;

	if (conf->section == NGX_CONF_UNSET_PTR)
		*conf = *outer;
	if (conf->section == NGX_CONF_UNSET_PTR)
		conf->section = NULL;
	return ft_location_check(cf, conf);
}

#if nginx_version >= 1029000
static ngx_http_output_header_filter_pt next_early_hints_filter;

/* By the deadline they would be of no use. */
static ngx_int_t drop_early_hints(ngx_http_request_t *r)
{
	return ft_hold_is_open(r) ? NGX_OK : next_early_hints_filter(r);
}
#endif

static ngx_int_t join_phases_and_filters(ngx_conf_t *cf)
{
	ngx_http_core_main_conf_t *core =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
	ngx_http_handler_pt *handler =
		ngx_array_push(&core->phases[NGX_HTTP_REWRITE_PHASE].handlers);

	if (!handler)
		return NGX_ERROR;
	*handler = ft_hold_phase;
	ft_next_header_filter = ngx_http_top_header_filter;
	ngx_http_top_header_filter = ft_hold_header_filter;
	ft_next_body_filter = ngx_http_top_body_filter;
	ngx_http_top_body_filter = ft_hold_body_filter;
#if nginx_version >= 1029000
	next_early_hints_filter = ngx_http_top_early_hints_filter;
	ngx_http_top_early_hints_filter = drop_early_hints;
#endif
	return NGX_OK;
}

/* The order of modules cannot put the filters last and the handler first, so it is moved. */
static ngx_int_t go_first(ngx_cycle_t *cycle)
{
	ngx_http_core_main_conf_t *core =
		ngx_http_cycle_get_module_main_conf(cycle, ngx_http_core_module);
	ngx_http_handler_pt carried = ft_hold_phase;
	ngx_http_phase_handler_t *each;

	if (!core)
		return NGX_OK;
	each = &core->phase_engine.handlers[core->phase_engine.location_rewrite_index];
	do {
		ngx_http_handler_pt displaced = each->handler;

		each++->handler = carried;
		carried = displaced;
	} while (carried != ft_hold_phase);
	return NGX_OK;
}

static int is_helper(struct dl_phdr_info *object, size_t size, void *data)
{
	return strstr(object->dlpi_name, "libfixedtime-preload") != NULL;
}

/* Only the preload helper places hooks. Without it, "fixedtime status" must not show them live. */
static void report_unplaced_hooks(ngx_log_t *log)
{
	const struct ft_hook *hooks;
	const char *path;
	size_t count;

	if (dl_iterate_phdr(is_helper, NULL) || ft_policy_hooks(&hooks, &count, &path))
		return;
	for (const struct ft_hook *hook = hooks; hook < hooks + count; hook++) {
		ft_status_hook(hook->section, hook->text, FT_HOOK_PENDING, NULL);
		if (!ngx_worker)
			ngx_log_error(
				NGX_LOG_ERR, log, 0,
				"fixedtime: %s:%ud: [%s] has a hook, which the module does not place; start nginx by \"fixedtime run\" or \"fixedtime enable\"",
				path, hook->line, hook->section);
	}
}

/* nginx's default level leaves warnings out. */
static void log_as_error(const char *line)
{
	ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0, "fixedtime: %s", line);
}

/*
 * A worker that woke behind another request's hash would read or answer a slice later, and so
 * show that work. Since Linux 6.12, a task that asks for a shorter slice runs first when it
 * wakes. Older kernels ignore the wish, and a filter may kill for it.
 */
static void ask_for_short_slices(void)
{
	struct { /* the first version of struct sched_attr, which glibc lacks before 2.41 */
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} wish;

	if (prctl(PR_GET_SECCOMP) || syscall(SYS_sched_getattr, 0, &wish, sizeof(wish), 0) ||
	    wish.policy != SCHED_OTHER)
		return;
	wish.runtime = SLICE_NS;
	syscall(SYS_sched_setattr, 0, &wish, 0);
}

static ngx_int_t start_worker(ngx_cycle_t *cycle)
{
	struct ft_main_conf *conf =
		ngx_http_cycle_get_module_main_conf(cycle, ngx_http_fixedtime_module);

	if (!conf || !conf->sections || ngx_process == NGX_PROCESS_HELPER)
		return NGX_OK;
	ft_log_to(log_as_error);
	for (struct ft_section_conf *section = conf->sections; section; section = section->next) {
		if (ft_prefork_lookup(conf->policy, (char *)section->name.data, &section->interval,
				      &section->takes_length)) {
			ngx_log_error(NGX_LOG_EMERG, cycle->log, 0, "fixedtime: %s",
				      fixed_time_error());
			return NGX_ERROR;
		}
		ft_gate_open(&section->gate);
	}
	report_unplaced_hooks(cycle->log);
	ask_for_short_slices();
	ft_holds_start();
	return ft_arrivals_open(cycle) ?: ft_alarms_open(cycle);
}

static void stop_worker(ngx_cycle_t *cycle)
{
	ft_alarms_close();
}

static ngx_command_t commands[] = {
	{ .name = ngx_string("fixedtime_policy"),
	  .type = NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1,
	  .set = set_policy,
	  .conf = NGX_HTTP_MAIN_CONF_OFFSET },
	{ .name = ngx_string("fixedtime"),
	  .type = NGX_HTTP_LOC_CONF | NGX_CONF_1MORE,
	  .set = ft_directive_parse,
	  .conf = NGX_HTTP_LOC_CONF_OFFSET },
	ngx_null_command,
};

static ngx_http_module_t context = {
	.postconfiguration = join_phases_and_filters,
	.create_main_conf = create_main_conf,
	.init_main_conf = check_sections,
	.create_srv_conf = create_server_conf,
	.create_loc_conf = create_location_conf,
	.merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_fixedtime_module = {
	NGX_MODULE_V1,
	.ctx = &context,
	.commands = commands,
	.type = NGX_HTTP_MODULE,
	.init_module = go_first,
	.init_process = start_worker,
	.exit_process = stop_worker,
};

/* What load_module looks for. */
ngx_module_t *ngx_modules[] = { &ngx_http_fixedtime_module, NULL };
char *ngx_module_names[] = { "ngx_http_fixedtime_module", NULL };

/*
 * This puts the filters just above those that frame HTTP/1 and HTTP/2, so that compression
 * and includes run before the deadline.
 */
char *ngx_module_order[] = { "ngx_http_fixedtime_module", "ngx_http_range_header_filter_module",
			     NULL };
