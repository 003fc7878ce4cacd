// SPDX-License-Identifier: MIT
/* Sites: patched functions whose calls run inside an interval. */
#include "tree.h"

#include <string.h>

struct site {
	struct ft_probe probe;
	struct ft_target *target;
	const struct link_map *map; /* NULL once unloaded; the site then waits for a reload */
	uintptr_t address;
	uintptr_t symbol;
	struct site *next;
};

static struct site *sites;

static bool is_recursion(const struct ft_frame *frame, const struct ft_target *target)
{
	for (frame = frame->outer; frame; frame = frame->outer)
		if (((const struct site *)frame->probe)->target->interval == target->interval)
			return true;
	return false;
}

static bool begin(struct ft_frame *frame, struct ft_call *call)
{
	const struct site *site = (const struct site *)frame->probe;
	const struct ft_target *target = site->target;
	uint32_t length = 0;

	if (is_recursion(frame, target))
		return false;
	if (target->unless_null_arg && !ft_call_argument(call, target->unless_null_arg))
		return false;
	if (target->is_public && target->is_public(call, site->symbol))
		return false;
	/* The low half only: the ABI leaves the rest of an int's register undefined. */
	if (target->hook->length_arg)
		length = (uint32_t)ft_call_argument(call, target->hook->length_arg);
	if (fixed_time_begin_length(target->interval, length))
		ft_die("%s: %s", target->text, fixed_time_error());
	return true;
}

static void end(const struct ft_frame *frame)
{
	const struct ft_target *target = ((const struct site *)frame->probe)->target;

	if (fixed_time_end(target->interval))
		ft_die("%s: %s", target->text, fixed_time_error());
}

/* Aliases and versions often share one address. */
static bool is_hooked_already(struct ft_target *target, uintptr_t address)
{
	for (const struct site *site = sites; site; site = site->next) {
		const struct ft_hook *other = site->target->hook;

		if (!site->map || site->address != address)
			continue;
		if (strcmp(other->section, target->hook->section) != 0)
			ft_target_refuse(target,
					 "[%s] hooks the same function on line %u; keep one",
					 other->section, other->line);
		return true;
	}
	return false;
}

/* A library that is loaded and unloaded for each request must not leak a stub each time. */
static struct site *site_for(struct ft_target *target)
{
	struct site *site;

	for (site = sites; site; site = site->next)
		if (!site->map && site->target == target)
			return site;
	site = ft_allocate(sizeof(*site));
	site->target = target;
	site->next = sites;
	sites = site;
	return site;
}

void ft_site_add(struct ft_target *target, const struct ft_object *object,
		 const struct ft_function *function, uintptr_t symbol)
{
	bool is_alias = is_hooked_already(target, function->address);
	bool is_libc = ft_object_is_named(object, "libc.so.6");
	struct site *site = site_for(target);
	const char *refusal;

	if (ft_policy_problem)
		ft_refuse("%s", ft_policy_problem);
	if (object->is_go)
		ft_target_refuse(
			target,
			"%s is a Go program, which moves its stacks; call libfixedtime from its source",
			object->path);
	/* Every launcher has libc too. */
	if (!is_libc)
		ft_tree_serve();
	site->map = object->map;
	site->address = function->address;
	site->symbol = symbol;
	target->sites++;
	if (is_alias)
		return;

	site->probe.enter = begin;
	site->probe.leave = end;
	site->probe.used_by_callbacks = is_libc;
	if (ft_object_is_named(object, "libfixedtime.so.1"))
		refusal = "the pad itself runs it";
	else if (ft_object_is_fragment(object, function->address))
		refusal = "it is a part of a function, which is jumped to and not called";
	else if (ft_object_branches_into(object, function->address))
		refusal = "other code branches into its first five bytes";
	else
		refusal = ft_probe_place(&site->probe, function);
	if (refusal)
		ft_target_refuse(target, "%s; hook its caller instead", refusal);
}

void ft_sites_drop(const struct link_map *map)
{
	for (struct site *site = sites; site; site = site->next) {
		if (site->map == map) {
			site->map = NULL;
			site->target->sites--;
		}
	}
}
