// SPDX-License-Identifier: MIT
/* The nginx module's directives, and its start in the master and in each worker. */
#include "module.h"

#include "core/prefork.h"
#include "hold.h"
#include "reply.h"

/* One at a time is all that a budget covers, unless it was profiled with more. */
#define DEFAULT_PLACES 1
#define DEFAULT_QUEUE 128
#define DEFAULT_BUFFER (1 << 20)
#define MAX_COUNT 1000000

struct main_conf {
	struct ft_prefork *policy;
	struct ft_section_conf *sections;
};

#define REJECT(cf, ...) (ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, __VA_ARGS__), NGX_CONF_ERROR)

static void free_policy(void *policy)
{
	ft_prefork_free(policy);
}

static char *set_policy(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
	ngx_pool_cleanup_t *cleanup = ngx_pool_cleanup_add(cf->pool, 0);
	ngx_str_t path = ((ngx_str_t *)cf->args->elts)[1];
	struct main_conf *conf = data;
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
		return REJECT(cf, "fixedtime: %s", fixed_time_error());
	cleanup->handler = free_policy;
	cleanup->data = conf->policy;
	return NGX_CONF_OK;
}

static struct ft_section_conf *find_section(ngx_conf_t *cf, const ngx_str_t *name)
{
	struct main_conf *conf = ngx_http_conf_get_module_main_conf(cf, ngx_http_fixedtime_module);
	struct ft_section_conf *section;

	for (section = conf->sections; section; section = section->next)
		if (!ngx_strcmp(section->name.data, name->data))
			return section;
	section = ngx_palloc(cf->pool, sizeof(*section));
	if (!section)
		return NULL;
	*section = (struct ft_section_conf){
		.name = *name,
		.gate = { .places = NGX_CONF_UNSET_UINT, .queue_limit = NGX_CONF_UNSET_UINT },
		.file = cf->conf_file->file.name.data,
		.line = cf->conf_file->line,
		.next = conf->sections,
	};
	conf->sections = section;
	return ft_gate_configure(cf, &section->gate, name, &ngx_http_fixedtime_module) == NGX_OK
		       ? section
		       : NULL;
}

static bool has_prefix(const ngx_str_t *word, const char *prefix, ngx_str_t *rest)
{
	size_t length = strlen(prefix);

	if (ngx_strncmp(word->data, prefix, length) != 0)
		return false;
	*rest = (ngx_str_t){ word->len - length, word->data + length };
	return true;
}

static char *set_count(ngx_conf_t *cf, const ngx_str_t *word, const ngx_str_t *digits,
		       ngx_int_t least, ngx_uint_t *count)
{
	ngx_int_t value = ngx_atoi(digits->data, digits->len);

	if (value < least || value > MAX_COUNT)
		return REJECT(cf, "fixedtime: \"%V\" is out of range; write a number from %i to %d",
			      word, least, MAX_COUNT);
	if (*count != NGX_CONF_UNSET_UINT && *count != (ngx_uint_t)value)
		return REJECT(
			cf,
			"fixedtime: \"%V\" differs from the %ui that this section has already; write it once",
			word, *count);
	*count = (ngx_uint_t)value;
	return NGX_CONF_OK;
}

static char *set_parameter(ngx_conf_t *cf, struct ft_location_conf *conf, const ngx_str_t *word)
{
	ngx_str_t value;
	ssize_t size;

	if (has_prefix(word, "admit=", &value))
		return set_count(cf, word, &value, 1, &conf->section->gate.places);
	if (has_prefix(word, "queue=", &value))
		return set_count(cf, word, &value, 0, &conf->section->gate.queue_limit);
	if (!has_prefix(word, "buffer=", &value))
		return REJECT(
			cf, "fixedtime: \"%V\" is unknown; write admit=, queue= or buffer=", word);
	size = ngx_parse_size(&value);
	if (size <= 0)
		return REJECT(cf, "fixedtime: \"%V\" is not a size; write one like 64k or 2m",
			      word);
	conf->buffer_limit = (size_t)size;
	return NGX_CONF_OK;
}

static char *set_section(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
	struct ft_location_conf *conf = data;
	ngx_str_t *words = cf->args->elts;
	char *result = NGX_CONF_OK;

	if (conf->section != NGX_CONF_UNSET_PTR)
		return "is duplicate";
	if (!ngx_strcmp(words[1].data, "off")) {
		conf->section = NULL;
		return cf->args->nelts == 2 ? NGX_CONF_OK : "takes no parameter after \"off\"";
	}
	conf->section = find_section(cf, &words[1]);
	if (!conf->section)
		return NGX_CONF_ERROR;
	for (ngx_uint_t i = 2; i < cf->args->nelts && result == NGX_CONF_OK; i++)
		result = set_parameter(cf, conf, &words[i]);
	return result;
}

static void *create_main_conf(ngx_conf_t *cf)
{
	return ngx_pcalloc(cf->pool, sizeof(struct main_conf));
}

/* At the end of the http block, so that the directives may come in any order. */
static char *check_sections(ngx_conf_t *cf, void *data)
{
	struct main_conf *conf = data;

	for (struct ft_section_conf *section = conf->sections; section; section = section->next) {
		ngx_conf_init_uint_value(section->gate.places, DEFAULT_PLACES);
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

static void *create_location_conf(ngx_conf_t *cf)
{
	struct ft_location_conf *conf = ngx_palloc(cf->pool, sizeof(*conf));

	if (conf)
		*conf = (struct ft_location_conf){ NGX_CONF_UNSET_PTR, DEFAULT_BUFFER };
	return conf;
}

static char *merge_location_conf(ngx_conf_t *cf, void *outer_data, void *data)
{
	ngx_http_core_loc_conf_t *core =
		ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
	struct ft_location_conf *outer = outer_data, *conf = data;

	if (conf->section == NGX_CONF_UNSET_PTR)
		*conf = *outer;
	if (conf->section == NGX_CONF_UNSET_PTR)
		conf->section = NULL;
	if (!conf->section || !core->post_action.len)
		return NGX_CONF_OK;
	return REJECT(cf,
		      "fixedtime: post_action would overwrite the held reply of \"%V\"; use mirror",
		      &core->name);
}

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
	return NGX_OK;
}

static ngx_int_t start_worker(ngx_cycle_t *cycle)
{
	struct main_conf *conf =
		ngx_http_cycle_get_module_main_conf(cycle, ngx_http_fixedtime_module);

	if (!conf || !conf->sections || ngx_process == NGX_PROCESS_HELPER)
		return NGX_OK;
	for (struct ft_section_conf *section = conf->sections; section; section = section->next) {
		if (ft_prefork_lookup(conf->policy, (char *)section->name.data,
				      &section->interval)) {
			ngx_log_error(NGX_LOG_EMERG, cycle->log, 0, "fixedtime: %s",
				      fixed_time_error());
			return NGX_ERROR;
		}
		ft_gate_open(&section->gate);
	}
	return ft_alarms_open(cycle);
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
	  .type = NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1234,
	  .set = set_section,
	  .conf = NGX_HTTP_LOC_CONF_OFFSET },
	ngx_null_command,
};

static ngx_http_module_t context = {
	.postconfiguration = join_phases_and_filters,
	.create_main_conf = create_main_conf,
	.init_main_conf = check_sections,
	.create_loc_conf = create_location_conf,
	.merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_fixedtime_module = {
	NGX_MODULE_V1,
	.ctx = &context,
	.commands = commands,
	.type = NGX_HTTP_MODULE,
	.init_process = start_worker,
	.exit_process = stop_worker,
};

/* What load_module looks for. */
ngx_module_t *ngx_modules[] = { &ngx_http_fixedtime_module, NULL };
char *ngx_module_names[] = { "ngx_http_fixedtime_module", NULL };

/*
 * This puts the filters just above those that frame HTTP/1 and HTTP/2, so that compression
 * and includes run before the deadline. It also puts the phase's handler before "return".
 */
char *ngx_module_order[] = { "ngx_http_fixedtime_module", "ngx_http_range_header_filter_module",
			     NULL };
