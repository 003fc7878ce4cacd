// SPDX-License-Identifier: MIT
/* Turns the text of a hook into the functions of a loaded object. */
#include "tree.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct search {
	struct ft_target *target;
	const struct ft_object *object;
	bool clones_only;
	bool found;
	bool found_other_version;
};

void ft_target_refuse(const struct ft_target *target, const char *format, ...)
{
	char cause[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	ft_refuse("%s:%u: cannot hook %s: %s", target->policy, target->hook->line, target->text,
		  cause);
}

static const char *copy_of(struct ft_text span)
{
	return span.length ? ft_copy(span.start, span.length) : NULL;
}

/* A relative path is pinned now, since the program may change folder before it loads the file. */
static const char *pinned(const char *name, const char *policy)
{
	const char *beside;

	if (!name || name[0] == '/' || !strchr(name, '/'))
		return name;
	beside = ft_join(ft_copy(policy, basename(policy) - policy), name, "");
	return ft_absolute(access(beside, F_OK) ? name : beside, ft_lineage.folder);
}

void ft_target_parse(struct ft_target *target)
{
	struct ft_hook_name name;

	if (ft_hook_parse(target->text, &name))
		ft_refuse("%s:%u: %s", target->policy, target->hook->line, fixed_time_error());
	target->kind = name.kind;
	target->library = pinned(copy_of(name.library), target->policy);
	target->symbol = copy_of(name.symbol);
	target->version = copy_of(name.version);
	target->build_id = copy_of(name.build_id);
	target->offset = name.offset;
}

static void place_function(struct ft_target *target, const struct ft_object *object,
			   uintptr_t address, size_t size, uintptr_t symbol)
{
	struct ft_function function;

	if (!ft_object_function(object, address, size, &function))
		ft_target_refuse(
			target,
			"no function starts at %#lx in %s; \"readelf --debug-dump=frames\" lists the starts",
			address - object->map->l_addr, object->path);
	ft_site_add(target, object, &function, symbol);
}

/*
 * The compiler's clones, such as f.constprop.0, are called in f's place. f.cold
 * is jumped to, f.localalias is f itself, and f.resolver picks an IFUNC.
 */
static bool is_name_or_clone(const char *name, const char *wanted)
{
	size_t length = strlen(wanted);

	if (strncmp(name, wanted, length) != 0)
		return false;
	name += length;
	return !*name || (*name == '.' && !strstr(name, ".cold") &&
			  strcmp(name, ".localalias") != 0 && strcmp(name, ".resolver") != 0);
}

static void place_symbol(const struct ft_symbol *symbol, void *context)
{
	struct search *search = context;
	struct ft_target *target = search->target;
	const struct ft_object *object = search->object;
	bool is_clone = strcmp(symbol->name, target->symbol) != 0;

	if (!is_name_or_clone(symbol->name, target->symbol) ||
	    (is_clone ? symbol->type != STT_FUNC : search->clones_only))
		return;
	if (target->version && !search->clones_only &&
	    (!symbol->version || strcmp(symbol->version, target->version) != 0)) {
		search->found_other_version = true;
		return;
	}
	if (is_clone && (target->unless_null_arg || target->hook->length_arg))
		ft_target_refuse(
			target,
			"the compiler made a copy, %s, whose arguments may differ; remove skip and length, or hook its caller",
			symbol->name);
	search->found = true;

	if (target->locate)
		place_function(target, object, target->locate(target, object, symbol->address), 0,
			       symbol->address);
	else if (symbol->type == STT_FUNC || symbol->type == STT_NOTYPE)
		place_function(target, object, symbol->address, symbol->size, symbol->address);
	else if (symbol->type != STT_GNU_IFUNC)
		ft_target_refuse(target, "it is data in %s; name a function", object->path);
	else if (object->is_relocated)
		place_function(target, object, ((uintptr_t(*)(void))symbol->address)(), 0, 0);
	else
		ft_target_refuse(
			target,
			"it is an IFUNC, which cannot be resolved during dlopen(); add %s to LD_PRELOAD",
			object->path);
}

static void place_by_name(struct ft_target *target, const struct ft_object *object, bool must_find)
{
	struct search search = { .target = target, .object = object };

	ft_index_symbols(object, FT_SYMBOLS_EXPORTED, target->symbol, place_symbol, &search);
	/* An exported function can have clones too, which its own object calls in its place. */
	search.clones_only = search.found;
	if (search.found || !search.found_other_version)
		ft_index_symbols(object, FT_SYMBOLS_STATIC, target->symbol, place_symbol, &search);
	if (search.found || !must_find)
		return;
	if (search.found_other_version)
		ft_target_refuse(target, "%s has no such version of it; see \"nm -D\", or drop @%s",
				 object->path, target->version);
	if (target->hook->is_preset)
		ft_target_refuse(target, "%s does not export %s, so preset %s does not suit it",
				 object->path, target->symbol, target->hook->text);
	ft_target_refuse(
		target,
		"%s has no symbol %s; check the spelling with \"nm -D\", or name a stripped function as BUILD-ID+OFFSET",
		object->path, target->symbol);
}

void ft_target_place(struct ft_target *target, const struct ft_object *object, enum ft_match match)
{
	if (target->symbol && match != FT_MATCH_NONE)
		place_by_name(target, object, match == FT_MATCH_NAMED && !target->is_optional);
	else if (target->build_id && !strcasecmp(target->build_id, object->build_id))
		place_function(target, object, object->map->l_addr + target->offset, 0, 0);
	else if (match != FT_MATCH_NONE)
		ft_target_refuse(
			target,
			"the offset is from another build: %s has build ID %s; find the function again",
			object->path, object->build_id[0] ? object->build_id : "none");
}
