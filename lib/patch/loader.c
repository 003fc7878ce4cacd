// SPDX-License-Identifier: MIT
/*
 * Follows the dynamic loader through the empty function that it calls for
 * debuggers. Wrapping dlopen() instead would change whose RUNPATH is searched,
 * miss what libc loads for itself, and come after the library's constructors.
 */
#include "object.h"
#include "probe.h"

#include <errno.h>

#define MAX_OBJECTS 4096

static const struct ft_loader_client *client;
static const struct r_debug_extended *namespaces;
static struct ft_probe rendezvous;
static bool is_watching;

static struct known {
	const struct link_map *map;
	bool present;
} known[MAX_OBJECTS];
static size_t known_count;

static const struct r_debug_extended *next_namespace(const struct r_debug_extended *space)
{
	return namespaces->base.r_version >= 2 ? space->r_next : NULL;
}

static struct known *find_known(const struct link_map *map)
{
	for (size_t i = 0; i < known_count; i++)
		if (known[i].map == map)
			return &known[i];
	return NULL;
}

static void add(const struct link_map *map, bool is_relocated)
{
	struct ft_object object;

	if (known_count == MAX_OBJECTS)
		ft_refuse(
			"the process has loaded more than %d libraries, and hooks cannot follow more",
			MAX_OBJECTS);
	known[known_count++] = (struct known){ map, true };
	if (ft_object_init(&object, map, is_relocated)) {
		if (is_watching)
			ft_escapes_watch(&object);
		client->loaded(&object);
		ft_index_drop();
	}
}

static void scan(bool is_relocated)
{
	bool in_callback = ft_set_in_callback(true);

	for (const struct r_debug_extended *space = namespaces; space;
	     space = next_namespace(space)) {
		for (const struct link_map *map = space->base.r_map; map; map = map->l_next) {
			struct known *entry = find_known(map);

			if (entry)
				entry->present = true;
			else
				add(map, is_relocated);
		}
	}
	for (size_t i = known_count; i--;) {
		if (known[i].present) {
			known[i].present = false;
		} else {
			client->unloaded(known[i].map);
			known[i] = known[--known_count];
		}
	}
	if (client->settled)
		client->settled();
	ft_set_in_callback(in_callback);
}

/* Runs under the loader's lock. */
static bool on_rendezvous(struct ft_frame *frame, struct ft_call *call)
{
	int saved_errno = errno;

	(void)frame;
	(void)call;
	for (const struct r_debug_extended *space = namespaces; space;
	     space = next_namespace(space))
		if (space->base.r_state != RT_CONSISTENT)
			return false;
	scan(false);
	errno = saved_errno;
	return false;
}

static void watch_rendezvous(void)
{
	const char *refusal = "its bounds are unknown";
	struct ft_function function;
	struct ft_object object;

	rendezvous.enter = on_rendezvous;
	for (const struct link_map *map = namespaces->base.r_map; map; map = map->l_next)
		if (ft_object_init(&object, map, true) &&
		    ft_object_function(&object, namespaces->base.r_brk, 0, &function))
			refusal = ft_probe_place(&rendezvous, &function);
	is_watching = !refusal;
	if (refusal && client->unwatched)
		client->unwatched(refusal);
	else if (refusal)
		ft_refuse("cannot patch the dynamic loader's _dl_debug_state: %s", refusal);
}

void ft_loader_follow(const struct ft_loader_client *new_client)
{
	struct ft_object program;

	/* The _r_debug that we link to may be the program's stale copy; DT_DEBUG is the loader's. */
	if (ft_object_init(&program, _r_debug.r_map, true))
		namespaces = ft_object_table(&program, DT_DEBUG);
	if (!namespaces)
		namespaces = (const void *)&_r_debug;
	client = new_client;
	ft_decoder_load();
	ft_frames_init();
	watch_rendezvous();
	scan(true);
}
