// SPDX-License-Identifier: MIT
/*
 * The helper's start: reads the policy's hooks and places them as their libraries appear.
 *
 * scripts/fixedtime/launch/preflight.py also starts programs for a dry run, in which
 * the helper places what it can, lists every target on standard output, and
 * exits before any constructor of the program or its libraries has run:
 *
 *   FIXEDTIME_DRY_RUN=hooks       asks for one; =all looks the intervals up too
 *   FIXEDTIME_DRY_RUN_LOAD=FILE   first loads a library as the program might later
 */
#include "early.h"
#include "reply.h"
#include "runtimes.h"
#include "tree.h"

#include <core/base/error.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct ft_target *ft_targets;
unsigned int ft_hook_kinds;
const char *ft_policy_problem;

static const char *dry_run;
static bool is_unwatched, is_go;

void ft_refuse(const char *format, ...)
{
	char message[2 * PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!dry_run)
		ft_die("%s", message);
	dprintf(STDERR_FILENO, "fixedtime: %s\n", message);
	_exit(FT_EXIT_REFUSED);
}

/* The first process of a tree stops at once. Its children may have nothing to do with the hooks. */
static void note_problem(const char *message)
{
	if (dry_run || !ft_lineage.is_inherited)
		ft_refuse("%s", message);
	if (!ft_policy_problem)
		ft_policy_problem = ft_copy(message, strlen(message));
}

static bool is_listed(const struct ft_target *target)
{
	return target->sites || !target->is_optional;
}

static void show(const struct ft_target *target, const char *build_id)
{
	if (!dry_run && !ft_policy_problem)
		ft_status_hook(target->hook->section, target->text,
			       target->sites ? FT_HOOK_LIVE : FT_HOOK_PENDING, build_id);
}

static void add_target(const struct ft_target *line, const struct ft_target *template)
{
	static struct ft_target **last = &ft_targets;
	struct ft_target *target = ft_allocate(sizeof(*target));

	*target = *template;
	target->hook = line->hook;
	target->policy = line->policy;
	if (!line->hook->is_preset)
		target->unless_null_arg = line->hook->unless_null_arg;
	ft_target_parse(target);
	ft_holds_replies |= line->hook->until_reply;
	ft_hook_kinds |= 1U << target->kind;
	if (is_listed(target))
		show(target, "");
	if (ft_runtimes_claim(target))
		return;
	if (!ft_policy_problem && (!dry_run || !strcmp(dry_run, "all")) &&
	    fixed_time_lookup(target->hook->section, &target->interval))
		note_problem(fixed_time_error());
	*last = target;
	last = &target->next;
}

/* A function that a section names by itself stays that section's, whatever a preset covers. */
static bool is_named_elsewhere(const struct ft_target *member, const char *section,
			       const struct ft_hook *hooks, size_t count)
{
	for (const struct ft_hook *hook = hooks; hook < hooks + count; hook++)
		if (!strcmp(hook->text, member->text) && strcmp(hook->section, section) != 0)
			return true;
	return false;
}

static void read_policy(void)
{
	const struct ft_hook *hooks;
	const char *path;
	size_t count;

	if (ft_policy_hooks(&hooks, &count, &path)) {
		note_problem(fixed_time_error());
		hooks = ft_lineage.hooks;
		count = ft_lineage.hook_count;
		path = ft_lineage.policy;
	}
	ft_lineage_pass_on(hooks, count);
	for (const struct ft_hook *hook = hooks; hook < hooks + count; hook++) {
		struct ft_target line = { .hook = hook, .policy = path, .text = hook->text };

		if (!hook->is_preset) {
			add_target(&line, &line);
			continue;
		}
		for (const struct ft_target *each = ft_preset_find(&line); each->text; each++)
			if (!is_named_elsewhere(each, hook->section, hooks, count))
				add_target(&line, each);
	}
}

static void on_unwatched(const char *refusal)
{
	is_unwatched = true;
	if (ft_targets || ft_holds_replies)
		note_problem(ft_join("cannot patch the dynamic loader's _dl_debug_state: ", refusal,
				     ""));
	if (ft_lineage.is_heard)
		ft_warn("the libraries that %s loads later, and the programs that it starts, go unwatched: %s",
			program_invocation_short_name, refusal);
}

static void on_loaded(const struct ft_object *object)
{
	struct ft_last_match last = { 0 };
	bool has_keys = false;

	is_go |= object->is_go;
	if (!is_unwatched)
		ft_exec_watch(object);
	if (!is_unwatched && ft_targets)
		ft_contexts_watch(object);
	if (!is_unwatched && (ft_targets || ft_holds_replies))
		ft_endings_watch(object);
	if (!is_unwatched && ft_holds_replies)
		ft_traffic_watch(object);
	ft_runtimes_watch(object);
	for (struct ft_target *target = ft_targets; target; target = target->next) {
		unsigned int before = target->sites;

		ft_target_place(target, object, ft_target_match(target, object, &last));
		if (target->sites == before)
			continue;
		show(target, object->build_id);
		has_keys |= !!target->key_holder;
	}
	if (has_keys)
		ft_openssl_watch(object);
}

static void on_unloaded(const struct link_map *map)
{
	ft_sites_drop(map);
	ft_openssl_drop(map);
	for (const struct ft_target *target = ft_targets; target; target = target->next)
		if (!target->sites && is_listed(target))
			show(target, "");
}

static void __attribute__((noreturn)) report_and_exit(void)
{
	for (const struct ft_target *target = ft_targets; target; target = target->next)
		if (is_listed(target))
			dprintf(STDOUT_FILENO, "%s%c%u%c%s%c%s%c%s%c",
				target->sites ? "live" : "pending", 0, target->hook->line, 0,
				target->text, 0, target->library ?: "", 0, target->build_id ?: "",
				0);
	dprintf(STDOUT_FILENO, "end");
	_exit(EXIT_SUCCESS);
}

static struct ft_loader_client client = { .loaded = on_loaded,
					  .unloaded = on_unloaded,
					  .unwatched = on_unwatched };

static void __attribute__((noreturn)) finish_dry_run(void)
{
	const char *library = getenv("FIXEDTIME_DRY_RUN_LOAD");

	client.settled = report_and_exit;
	if (library)
		dlopen(library, RTLD_LAZY);
	report_and_exit();
}

/* Its constructors may have called a hooked function already. */
static void check_came_first(void)
{
	const struct link_map *rival = ft_early_rival();

	for (const struct ft_target *target = ft_targets; rival && target; target = target->next)
		if (target->sites)
			ft_target_refuse(
				target,
				"%s has started before the helper; link it without -z initfirst",
				rival->l_name);
}

/* With LD_PRELOAD alone, a library that loads later looks just like one that is misspelt. */
static void warn_of_untried_hooks(void)
{
	const char *late = ft_carried("FIXEDTIME_LATE_HOOKS") ?: "";

	for (const struct ft_target *target = ft_targets; target && !*late; target = target->next)
		if (!target->sites && is_listed(target))
			ft_warn("%s:%u: %s is not live yet, and nothing has checked its name; start the program with \"fixedtime run\"",
				target->policy, target->hook->line, target->text);
}

/* This comes before libc's constructors, which set environ. */
void ft_start(int argc, char **argv, char **envp)
{
	static bool started;
	bool is_tried;
	int saved_errno;

	if (started)
		return;
	started = true;
	if (!environ)
		environ = envp;
	ft_early_sanitizer();
	saved_errno = errno;
	ft_decoder_load();
	ft_stderr_is_unchanged(); /* which notes it */
	dry_run = secure_getenv("FIXEDTIME_DRY_RUN");
	ft_lineage_read(argc, argv);
	is_tried =
		ft_lineage.is_inherited || dry_run || ft_dropin_check() || getenv("FIXEDTIME_MAIN");
	ft_carry_start();
	read_policy();
	ft_set_in_callback(true);
	if (ft_hook_kinds)
		ft_loader_follow(&client);
	check_came_first();
	if (dry_run)
		finish_dry_run();
	if (!is_tried)
		warn_of_untried_hooks();
	/* Where an exec goes unseen, as Go's does, children can only inherit the variables. */
	if (ft_hook_kinds && !is_unwatched && !is_go)
		ft_carry_hide();
	ft_set_in_callback(false);
	errno = saved_errno;
}
