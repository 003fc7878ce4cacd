// SPDX-License-Identifier: MIT
/*
 * Puts the helper's variables back into the environment of each next program,
 * whose own helper takes them out again. What is added follows FIXEDTIME_TREE.
 */
#include "early.h"
#include "tree.h"

#include <string.h>
#include <unistd.h>

#define OURS "FIXEDTIME_"
#define PRELOAD "LD_PRELOAD="
#define POLICY "FIXEDTIME_POLICY="
#define TREE "FIXEDTIME_TREE="
#define MAX_VARIABLES 32

static struct variable {
	const char *entry; /* a copy, since servers overwrite their environment with a title */
	bool is_forced;
} variables[MAX_VARIABLES];
static size_t variable_count;
static const char *helper, *policy_entry, *first_policy_entry;

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool has_same_name(const char *entry, const char *other)
{
	return !strncmp(entry, other, strcspn(other, "=") + 1);
}

static const char *find(const char *const *environment, const char *like)
{
	for (; environment && *environment; environment++)
		if (has_same_name(*environment, like))
			return *environment;
	return NULL;
}

static struct variable *saved(const char *like)
{
	for (size_t i = 0; i < variable_count; i++)
		if (has_same_name(variables[i].entry, like))
			return &variables[i];
	return NULL;
}

static void save(const char *entry, bool is_forced)
{
	struct variable *variable = saved(entry);

	if (!variable && variable_count == MAX_VARIABLES)
		ft_refuse("more than %d variables start with " OURS "; unset some", MAX_VARIABLES);
	if (variable) {
		*variable = (struct variable){ entry, is_forced };
	} else {
		variables[variable_count] = (struct variable){ entry, is_forced };
		variable_count++;
	}
}

void ft_carry(const char *entry)
{
	save(entry, true);
}

const char *ft_carried(const char *name)
{
	for (size_t i = 0; i < variable_count; i++)
		if (has_prefix(variables[i].entry, name) && variables[i].entry[strlen(name)] == '=')
			return variables[i].entry + strlen(name) + 1;
	return NULL;
}

const char *ft_helper_path(void)
{
	return helper;
}

void ft_carry_start(void)
{
	const struct link_map *self = ft_early_self();

	if (!self)
		ft_refuse(
			"the helper cannot find itself among the libraries; load it by LD_PRELOAD");
	helper = ft_absolute(self->l_name, ft_lineage.folder);
	policy_entry = ft_join(POLICY, ft_lineage.policy, "");
	first_policy_entry = policy_entry;
	for (char **entry = environ; *entry; entry++) {
		if (!has_prefix(*entry, OURS) || !strchr(*entry, '=') || has_prefix(*entry, TREE))
			continue;
		if (has_prefix(*entry, POLICY))
			first_policy_entry = ft_copy(*entry, strlen(*entry));
		else
			save(ft_copy(*entry, strlen(*entry)), false);
	}
}

void ft_carry_hide(void)
{
	char **kept = environ, **entry;
	bool is_added = false;

	for (entry = environ; *entry; entry++) {
		is_added |= has_prefix(*entry, TREE);
		if (!has_prefix(*entry, "FIXEDTIME_MAIN=") &&
		    !(is_added && (has_prefix(*entry, OURS) || has_prefix(*entry, PRELOAD))))
			*kept++ = *entry;
	}
	while (kept < entry)
		*kept++ = NULL;
}

/* The loader reads the last. */
static const char *preloads_of(const char *const *given)
{
	const char *list = "";

	for (; given && *given; given++)
		if (has_prefix(*given, PRELOAD))
			list = *given + strlen(PRELOAD);
	return list;
}

static size_t count_entries(const char *const *given)
{
	size_t count = 0;

	while (given && given[count])
		count++;
	return count;
}

/* Ours, and one each for the note, the policy, the preloads and the end. */
static size_t array_size(const char *const *given)
{
	return (count_entries(given) + MAX_VARIABLES + 4) * sizeof(*given);
}

size_t ft_carry_size(const char *const *given)
{
	return array_size(given) + sizeof(PRELOAD "::") + strlen(preloads_of(given)) +
	       strlen(helper);
}

/* Writes the entry for @list, with no copy of the helper but a last one, if @with_helper. */
static const char *write_preloads(char *entry, const char *list, bool with_helper)
{
	const char *name = strrchr(helper, '/') ? strrchr(helper, '/') + 1 : helper;
	size_t name_length = strlen(name), length;
	char *end = stpcpy(entry, PRELOAD);

	for (; *list; list += length + (list[length] != '\0')) {
		length = strcspn(list, " :");
		if (!length || (length >= name_length &&
				!memcmp(list + length - name_length, name, name_length)))
			continue;
		end = mempcpy(end, list, length);
		*end++ = ':';
	}
	if (with_helper)
		end = stpcpy(end, helper);
	end[end[-1] == ':' ? -1 : 0] = '\0';
	return entry;
}

const char *const *ft_carry_remove(const char *const *given, void *memory)
{
	const char *preloads =
		write_preloads((char *)memory + array_size(given), preloads_of(given), false);
	const char **next = memory;

	for (; given && *given; given++)
		if (!has_prefix(*given, PRELOAD))
			*next++ = *given;
	if (strcmp(preloads, PRELOAD) != 0)
		*next++ = preloads;
	*next = NULL;
	return memory;
}

static bool is_replaced(const char *entry)
{
	const struct variable *variable = has_prefix(entry, OURS) ? saved(entry) : NULL;

	return has_prefix(entry, TREE) || (variable && variable->is_forced) ||
	       (has_prefix(entry, POLICY) && strcmp(entry, policy_entry) != 0);
}

/* An inner "fixedtime run" drops FIXEDTIME_PROFILE on purpose, and keeps the policy. */
static bool is_lost(const char *const *given, const struct variable *variable)
{
	if (has_prefix(variable->entry, "FIXEDTIME_PROFILE=") && find(given, POLICY))
		return false;
	return variable->is_forced || !find(given, variable->entry);
}

const char *const *ft_carry_add(const char *const *given, enum ft_role role, void *memory)
{
	const char *list = preloads_of(given), *policy = find(given, POLICY);
	const char *preloads = write_preloads((char *)memory + array_size(given), list, true);
	bool is_ours = !policy || !strcmp(policy, POLICY) || !strcmp(policy, policy_entry) ||
		       !strcmp(policy, first_policy_entry);
	const char **next = memory;

	for (const char *const *entry = given; entry && *entry; entry++)
		if (is_ours ? !is_replaced(*entry) : !has_prefix(*entry, TREE))
			*next++ = *entry;
	*next++ = ft_lineage_entry(role);
	if (strcmp(list, preloads + strlen(PRELOAD)) != 0)
		*next++ = preloads;
	if (is_ours && (!policy || is_replaced(policy)))
		*next++ = policy_entry;
	for (size_t i = 0; is_ours && i < variable_count; i++)
		if (is_lost(given, &variables[i]))
			*next++ = variables[i].entry;
	*next = NULL;
	return memory;
}
