// SPDX-License-Identifier: MIT
/* Applies an edited policy's budgets whole, or not at all. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "plans.h"
#include "reload.h"

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static bool has_hook(const struct ft_policy *policy, const struct ft_hook *hook)
{
	for (size_t i = 0; i < policy->hook_count; i++)
		if (!strcmp(policy->hooks[i].text, hook->text))
			return !strcmp(policy->hooks[i].section, hook->section);
	return false;
}

/* Sections may change their order, so a step's is known by its name. */
static bool differs(const struct ft_section *was, const struct ft_section *now, enum ft_key key)
{
	if (ft_keys[key].type == FT_VALUE_SECTION && was->text[key] && now->text[key])
		return strcmp(was->text[key], now->text[key]) != 0;
	return was->value[key] != now->value[key];
}

/* An edit that could only be applied in part would leave the user believing it all holds. */
static int check_edit(const char *path, const struct ft_policy *running,
		      const struct ft_policy *edited)
{
	bool same_hooks = edited->hook_count == running->hook_count;

	for (size_t i = 0; same_hooks && i < edited->hook_count; i++)
		same_hooks = has_hook(running, &edited->hooks[i]);
	if (!same_hooks || edited->section_count != running->section_count)
		return ft_fail(EINVAL,
			       "%s: its sections or hooks have changed, which needs a restart",
			       path);

	for (size_t i = 0; i < edited->section_count; i++) {
		const struct ft_section *now = &edited->sections[i];
		const struct ft_section *was = ft_policy_find(running, now->name);

		if (!was)
			return ft_fail(EINVAL, "%s:%u: [%s] is new, which needs a restart", path,
				       now->line, now->name);
		for (int key = 0; key < FT_KEY_COUNT; key++)
			if (!ft_keys[key].reloads && differs(was, now, key))
				return ft_fail(
					EINVAL,
					"%s:%u: %s of [%s] has changed, which needs a restart",
					path, now->line, ft_keys[key].name, now->name);
	}
	return 0;
}

/* A step keeps its section's place in the running policy, whatever the order is now. */
static int apply(const struct ft_section *section, struct fixed_time_interval *interval)
{
	uint64_t value[FT_KEY_COUNT];
	int error;

	for (int key = 0; key < FT_KEY_COUNT; key++)
		value[key] = (ft_keys[key].reloads ? section->value : interval->plan->value)[key];
	error = ft_plan_set(interval, value, section->text[FT_KEY_KEY_BUDGETS]);
	ft_counters_of(interval)->budget_ns = interval->plan->budget_ns;
	return error;
}

static int apply_all(const struct ft_policy *edited, struct fixed_time_interval *intervals)
{
	int error = 0;

	for (size_t i = 0; i < edited->section_count && !error; i++)
		if (intervals[i].plan->value[FT_KEY_RELOAD])
			error = apply(ft_policy_find(edited, intervals[i].name), &intervals[i]);
	return error;
}

void ft_reload(const char *path, const struct ft_policy *running,
	       struct fixed_time_interval *intervals)
{
	static struct stat seen;
	static bool looked;
	struct ft_policy *edited = NULL;
	struct stat file = { 0 };

	if (!looked)
		seen = running->file;
	looked = true;
	stat(path, &file); /* a file that has gone reads as all zero, and is reported once */
	if (same_file(&file, &seen))
		return;
	seen = file;

	ft_policy_read(path, running->file.st_uid, true, &edited);
	if (edited && !check_edit(path, running, edited) && !apply_all(edited, intervals)) {
		ft_status->reload_error[0] = '\0';
	} else {
		snprintf(ft_status->reload_error, FT_ERROR_SIZE, "%s", fixed_time_error());
		ft_warn("%s; the old budgets stay in force", fixed_time_error());
	}
	if (edited)
		ft_policy_free(edited);
}
