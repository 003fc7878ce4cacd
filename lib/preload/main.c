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
#include "target.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_REFUSED 2

static struct ft_target *targets;
static const char *dry_run;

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
	_exit(EXIT_REFUSED);
}

static void show(const struct ft_target *target, const char *build_id)
{
	if (!dry_run)
		ft_status_hook(target->hook->section, target->text,
			       target->sites ? FT_HOOK_LIVE : FT_HOOK_PENDING, build_id);
}

static void add_target(const struct ft_target *line, const struct ft_target *template)
{
	static struct ft_target **last = &targets;
	struct ft_target *target = ft_allocate(sizeof(*target));

	*target = *template;
	target->hook = line->hook;
	target->policy = line->policy;
	if (!line->hook->is_preset)
		target->unless_null_arg = line->hook->unless_null_arg;
	ft_target_parse(target);
	if ((!dry_run || !strcmp(dry_run, "all")) &&
	    fixed_time_lookup(target->hook->section, &target->interval))
		ft_refuse("%s", fixed_time_error());
	show(target, "");
	*last = target;
	last = &target->next;
}

/* FIXEDTIME_RUNTIMES lists, between commas, the languages whose hooks the launcher arranged. */
static bool is_left_to_runtime(const struct ft_target *line)
{
	static const char *const runtimes[] = { "python", "java" };
	const char *arranged = getenv("FIXEDTIME_RUNTIMES");

	for (size_t i = 0; i < sizeof(runtimes) / sizeof(*runtimes); i++) {
		size_t length = strlen(runtimes[i]);

		if (strncmp(line->text, runtimes[i], length) != 0 || line->text[length] != ':')
			continue;
		if (!arranged || !strstr(arranged, runtimes[i]))
			ft_target_refuse(line,
					 "LD_PRELOAD alone cannot place it; use \"fixedtime run\"");
		return true;
	}
	return false;
}

static void read_policy(void)
{
	const struct ft_hook *hooks;
	const char *path;
	size_t count;

	if (ft_policy_hooks(&hooks, &count, &path))
		ft_refuse("%s", fixed_time_error());
	for (const struct ft_hook *hook = hooks; hook < hooks + count; hook++) {
		struct ft_target line = { .hook = hook, .policy = path, .text = hook->text };

		if (hook->is_preset) {
			for (const struct ft_target *each = ft_preset_find(&line); each->text;
			     each++)
				add_target(&line, each);
		} else if (!is_left_to_runtime(&line)) {
			add_target(&line, &line);
		}
	}
}

static void on_loaded(const struct ft_object *object)
{
	ft_reexec_watch(object);
	for (struct ft_target *target = targets; target; target = target->next) {
		unsigned int before = target->sites;

		ft_target_place(target, object);
		if (target->sites != before)
			show(target, object->build_id);
	}
}

static void on_unloaded(const struct link_map *map)
{
	ft_sites_drop(map);
	for (const struct ft_target *target = targets; target; target = target->next)
		if (!target->sites)
			show(target, "");
}

static void __attribute__((noreturn)) report_and_exit(void)
{
	for (const struct ft_target *target = targets; target; target = target->next)
		dprintf(STDOUT_FILENO, "%s%c%u%c%s%c%s%c%s%c", target->sites ? "live" : "pending",
			0, target->hook->line, 0, target->text, 0, target->library ?: "", 0,
			target->build_id ?: "", 0);
	_exit(EXIT_SUCCESS);
}

static struct ft_loader_client client = { .loaded = on_loaded, .unloaded = on_unloaded };

static void __attribute__((noreturn)) finish_dry_run(void)
{
	const char *library = getenv("FIXEDTIME_DRY_RUN_LOAD");

	ft_set_in_callback(true);
	client.settled = report_and_exit;
	if (library)
		dlopen(library, RTLD_LAZY);
	report_and_exit();
}

/*
 * The helper is linked with -z initfirst, since other libraries' constructors
 * may call hooked functions. That puts it before libc's, which sets environ.
 */
static void __attribute__((constructor)) start(int argc, char **argv, char **envp)
{
	int saved_errno = errno;

	if (!environ && argc > 0) {
		program_invocation_name = argv[0];
		program_invocation_short_name = basename(argv[0]);
	}
	if (!environ)
		environ = envp;
	dry_run = secure_getenv("FIXEDTIME_DRY_RUN");
	read_policy();
	if (targets)
		ft_loader_follow(&client);
	if (dry_run)
		finish_dry_run();
	errno = saved_errno;
}
