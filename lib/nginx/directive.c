// SPDX-License-Identifier: MIT
/* Reads the directive "fixedtime" and its parameters. */
#include "module.h"

#define MAX_COUNT 1000000

static const ngx_conf_bitmask_t methods[] = {
	{ ngx_string("GET"), NGX_HTTP_GET | NGX_HTTP_HEAD }, /* servers do the same work for both */
	{ ngx_string("HEAD"), NGX_HTTP_HEAD },
	{ ngx_string("POST"), NGX_HTTP_POST },
	{ ngx_string("PUT"), NGX_HTTP_PUT },
	{ ngx_string("PATCH"), NGX_HTTP_PATCH },
	{ ngx_string("DELETE"), NGX_HTTP_DELETE },
	{ ngx_string("OPTIONS"), NGX_HTTP_OPTIONS },
	{ ngx_string("MKCOL"), NGX_HTTP_MKCOL },
	{ ngx_string("COPY"), NGX_HTTP_COPY },
	{ ngx_string("MOVE"), NGX_HTTP_MOVE },
	{ ngx_string("PROPFIND"), NGX_HTTP_PROPFIND },
	{ ngx_string("PROPPATCH"), NGX_HTTP_PROPPATCH },
	{ ngx_string("LOCK"), NGX_HTTP_LOCK },
	{ ngx_string("UNLOCK"), NGX_HTTP_UNLOCK },
	{ ngx_null_string, 0 },
};

static struct ft_section_conf *find_section(ngx_conf_t *cf, const ngx_str_t *name)
{
	struct ft_main_conf *conf =
		ngx_http_conf_get_module_main_conf(cf, ngx_http_fixedtime_module);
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
		return FT_REJECT(cf,
				 "fixedtime: \"%V\" is out of range; write a number from %i to %d",
				 word, least, MAX_COUNT);
	if (*count != NGX_CONF_UNSET_UINT && *count != (ngx_uint_t)value)
		return FT_REJECT(
			cf,
			"fixedtime: \"%V\" differs from the %ui that this section has already; write it once",
			word, *count);
	*count = (ngx_uint_t)value;
	return NGX_CONF_OK;
}

static bool add_method(struct ft_location_conf *conf, u_char *name, size_t length)
{
	for (const ngx_conf_bitmask_t *method = methods; method->mask; method++) {
		if (method->name.len == length &&
		    !ngx_strncasecmp(method->name.data, name, length)) {
			conf->unheld_methods &= ~method->mask;
			return true;
		}
	}
	return false;
}

static bool add_status(struct ft_location_conf *conf, u_char *digits, size_t length)
{
	ngx_int_t status = ngx_atoi(digits, length);

	if (status < NGX_HTTP_OK || status > FT_MAX_STATUS)
		return false;
	conf->releases[status] = true;
	return true;
}

static bool add_each(struct ft_location_conf *conf, const ngx_str_t *list,
		     bool (*add)(struct ft_location_conf *, u_char *, size_t))
{
	u_char *end = list->data + list->len, *comma;

	for (u_char *item = list->data; item <= end; item = comma + 1) {
		comma = ngx_strlchr(item, end, ',');
		comma = comma ? comma : end;
		if (!add(conf, item, (size_t)(comma - item)))
			return false;
	}
	return true;
}

static char *set_methods(ngx_conf_t *cf, struct ft_location_conf *conf, const ngx_str_t *list)
{
	if (!conf->unheld_methods)
		conf->unheld_methods = ~(ngx_uint_t)0;
	if (add_each(conf, list, add_method))
		return NGX_CONF_OK;
	return FT_REJECT(
		cf, "fixedtime: \"%V\" is not a list of methods; write one like methods=POST,PUT",
		list);
}

static char *set_releases(ngx_conf_t *cf, struct ft_location_conf *conf, const ngx_str_t *list)
{
	if (!conf->releases)
		conf->releases = ngx_pcalloc(cf->pool, (FT_MAX_STATUS + 1) * sizeof(bool));
	if (!conf->releases)
		return NGX_CONF_ERROR;
	if (add_each(conf, list, add_status))
		return NGX_CONF_OK;
	return FT_REJECT(
		cf, "fixedtime: \"%V\" is not a list of statuses; write one like release=200,302",
		list);
}

static char *set_parameter(ngx_conf_t *cf, struct ft_location_conf *conf, const ngx_str_t *word)
{
	ngx_str_t value;
	ssize_t size;

	if (has_prefix(word, "methods=", &value))
		return set_methods(cf, conf, &value);
	if (has_prefix(word, "release=", &value))
		return set_releases(cf, conf, &value);
	if (has_prefix(word, "admit=", &value))
		return set_count(cf, word, &value, 1, &conf->section->gate.places);
	if (has_prefix(word, "queue=", &value))
		return set_count(cf, word, &value, 0, &conf->section->gate.queue_limit);
	if (!has_prefix(word, "buffer=", &value))
		return FT_REJECT(
			cf,
			"fixedtime: \"%V\" is unknown; write methods=, release=, admit=, queue= or buffer=",
			word);
	size = ngx_parse_size(&value);
	if (size <= 0)
		return FT_REJECT(cf, "fixedtime: \"%V\" is not a size; write one like 64k or 2m",
				 word);
	conf->buffer_limit = (size_t)size;
	return NGX_CONF_OK;
}

char *ft_directive_parse(ngx_conf_t *cf, ngx_command_t *command, void *data)
{
	struct ft_location_conf *conf = data;
	ngx_str_t *words = cf->args->elts;
	char *result = NGX_CONF_OK;

	if (conf->section != NGX_CONF_UNSET_PTR)
		return "is duplicate";
	if (!ngx_strcmp(words[1].data, "off")) {
		conf->section = NULL;
		conf->exempt = true;
		return cf->args->nelts == 2 ? NGX_CONF_OK : "takes no parameter after \"off\"";
	}
	conf->section = find_section(cf, &words[1]);
	if (!conf->section)
		return NGX_CONF_ERROR;
	for (ngx_uint_t i = 2; i < cf->args->nelts && result == NGX_CONF_OK; i++)
		result = set_parameter(cf, conf, &words[i]);
	return result;
}
