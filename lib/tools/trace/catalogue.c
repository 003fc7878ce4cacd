// SPDX-License-Identifier: MIT
/* Lists an object's functions in the trace table, with their names and whether to probe them. */
#include "trace.h"

#include <patch/probe.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

struct listing {
	struct trace *trace;
	struct trace_function *functions;
	size_t count;
	uintptr_t base;
};

static uint32_t claim(_Atomic uint32_t *used, size_t size, size_t capacity)
{
	uint32_t start = atomic_fetch_add(used, size);

	if (start + size > capacity)
		ft_refuse("the program has too many functions; leave libraries out with --skip");
	return start;
}

uint32_t ft_trace_store(struct trace *trace, const char *text)
{
	size_t size = strlen(text) + 1;
	uint32_t start = claim(&trace->text_size, size, TRACE_TEXT_SIZE);

	memcpy(trace->text + start, text, size);
	return start;
}

/* The last function that starts at or before @address. */
static struct trace_function *function_before(const struct listing *listing, uintptr_t address)
{
	struct trace_function *found = listing->functions;
	uint64_t offset = address - listing->base;

	for (size_t count = listing->count; count > 1; count -= count / 2)
		if (found[count / 2].offset <= offset)
			found += count / 2;
	return found;
}

/* Of several aliases, the shortest is most often the documented name. */
static void name_function(const struct ft_symbol *symbol, void *context)
{
	const struct listing *listing = context;
	struct trace_function *function = function_before(listing, symbol->address);

	if (symbol->type != STT_FUNC || listing->base + function->offset != symbol->address)
		return;
	if (!function->name || strlen(symbol->name) < strlen(listing->trace->text + function->name))
		function->name = ft_trace_store(listing->trace, symbol->name);
}

/*
 * Unlike ft_index_branches_into(), this decodes nothing. A conditional jump to
 * the very start marks a cold part, whose flags and red zone are live.
 */
static void drop_jump_targets(const struct listing *listing, const uint8_t *text, size_t size)
{
	for (const uint8_t *next = text + 6; next <= text + size; next++) {
		bool conditional = next[-6] == 0x0f && (next[-5] & 0xf0) == 0x80;
		int32_t distance;

		if (!conditional && next[-5] != 0xe9)
			continue;
		memcpy(&distance, next - sizeof(distance), sizeof(distance));

		uintptr_t target = (uintptr_t)next + distance;
		struct trace_function *function = function_before(listing, target);
		uint64_t inside = target - listing->base - function->offset;

		if (inside < FT_JUMP_SIZE && (inside || conditional))
			function->wanted = false;
	}
}

/* Short jumps come from next door. */
static bool is_entered_by_neighbour(const struct ft_object *object, size_t index, uintptr_t entry)
{
	struct ft_function other;

	return (ft_object_function_at(object, index - 1, &other) &&
		ft_branches_into(&other, entry)) ||
	       (ft_object_function_at(object, index + 1, &other) &&
		ft_branches_into(&other, entry));
}

/* A library's internals are left out unless asked for: assembly there need not follow the ABI. */
static void choose_functions(struct listing *listing, const struct ft_object *object)
{
	bool whole = object->is_program || ft_trace_is_listed(listing->trace->inside, object);
	struct ft_function code;

	if (whole)
		ft_symbols_static(object, name_function, listing);
	ft_symbols_exported(object, name_function, listing);
	for (size_t i = 0; ft_object_function_at(object, i, &code); i++)
		listing->functions[i].wanted = (whole || listing->functions[i].name) && code.size &&
					       code.address != getauxval(AT_ENTRY) &&
					       !ft_object_is_fragment(object, code.address) &&
					       !is_entered_by_neighbour(object, i, code.address);
	for (size_t i = 0; i < object->segment_count; i++) {
		const Elf64_Phdr *segment = &object->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			drop_jump_targets(listing, (const void *)(listing->base + segment->p_vaddr),
					  segment->p_memsz);
	}
}

bool ft_trace_is_listed(const char *list, const struct ft_object *object)
{
	char name[TRACE_LIST_SIZE];

	snprintf(name, sizeof(name), ":%s:", basename(object->path));
	return strstr(list, name);
}

/* No lock, since a holder could be killed. Two processes that race list the object twice. */
struct trace_object *ft_trace_catalogue(struct trace *trace, const struct ft_object *object)
{
	struct listing listing = { .trace = trace, .base = object->map->l_addr };
	struct trace_object *entry;
	struct ft_function code;
	char path[2 * PATH_MAX] = "";

	/* A plug-in's path may count from a folder that only this process is in. */
	if (*object->path != '/' && getcwd(path, PATH_MAX))
		path[strlen(path)] = '/';
	strncat(path, object->path, PATH_MAX - 1);
	while (ft_object_function_at(object, listing.count, &code))
		listing.count++;
	for (entry = trace->objects; entry < trace->objects + TRACE_MAX_OBJECTS; entry++)
		if (entry->published && entry->count == listing.count &&
		    !strcmp(trace->text + entry->path, path) &&
		    !strcmp(trace->text + entry->build_id, object->build_id))
			return entry;

	entry = &trace->objects[claim(&trace->object_count, 1, TRACE_MAX_OBJECTS)];
	entry->path = ft_trace_store(trace, path);
	entry->build_id = ft_trace_store(trace, object->build_id);
	entry->is_program = object->is_program;
	entry->count = listing.count;
	entry->first = claim(&trace->function_count, listing.count, TRACE_MAX_FUNCTIONS);
	listing.functions = trace->functions + entry->first;
	for (size_t i = 0; ft_object_function_at(object, i, &code); i++) {
		listing.functions[i].offset = code.address - listing.base;
		listing.functions[i].object = entry - trace->objects;
	}
	if (listing.count)
		choose_functions(&listing, object);
	entry->published = true;
	return entry;
}

struct trace_function *ft_trace_named_function(struct trace *trace, const char *name)
{
	uint32_t hash = 0, added = 0;

	for (const char *next = name; *next; next++)
		hash = hash * 31 + (unsigned char)*next;
	for (uint32_t step = 0; step < TRACE_PYTHON_SLOTS; step++) {
		_Atomic uint32_t *slot = &trace->python[(hash + step) % TRACE_PYTHON_SLOTS];
		uint32_t found = *slot;

		if (!found && !added) {
			added = claim(&trace->function_count, 1, TRACE_MAX_FUNCTIONS) + 1;
			trace->functions[added - 1].name = ft_trace_store(trace, name);
			trace->functions[added - 1].object = TRACE_PYTHON_OBJECT;
			trace->functions[added - 1].wanted = !trace->surveyed;
		}
		/* The loser of a race leaves its row unused, if the winner had the same name. */
		if (!found && atomic_compare_exchange_strong(slot, &found, added))
			found = added;
		if (!strcmp(trace->text + trace->functions[found - 1].name, name))
			return &trace->functions[found - 1];
	}
	return NULL;
}
