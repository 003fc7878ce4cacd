// SPDX-License-Identifier: MIT
/*
 * Hands python: and java: hooks to the interpreter or the JVM of this process,
 * whatever its options and its environment. The runtime is told, between commas:
 *
 *   main        this is the command of "fixedtime run", so refuse a module
 *               or class that cannot be found
 *   child       it may be unrelated to the policy, so only warn of one
 *   late        FIXEDTIME_LATE_HOOKS is set, so expect one
 *   check       a dry run: try the hooks, and exit before the program's code
 *   no-budgets  and do not look the intervals up
 *
 * The descendants of a runtime are neither main nor child: it has spoken for them.
 * Nor is a child whose standard error has been redirected: a script may be reading it.
 */
#include "runtimes.h"
#include "runtime.h"

#include <stdio.h>
#include <string.h>

static struct ft_runtime python = { .name = "python", .variable = "FIXEDTIME_PYTHON" };
static struct ft_runtime java = { .name = "java", .variable = "FIXEDTIME_JAVA" };
static char modes[64];

static const char *dry_run(void)
{
	return ft_carried("FIXEDTIME_RUNTIME_CHECK") ?: "";
}

static void choose_modes(void)
{
	const char *late = ft_carried("FIXEDTIME_LATE_HOOKS") ?: "";
	enum ft_role role = *dry_run() ? FT_ROLE_COMMAND : ft_lineage_next_role(NULL);

	snprintf(modes, sizeof(modes), "%s,%s,%s,%s", role == FT_ROLE_COMMAND ? "main" : "",
		 role == FT_ROLE_LAUNCHED && ft_lineage.is_heard ? "child" : "",
		 *late ? "late" : "", dry_run());
}

bool ft_runtimes_claim(const struct ft_target *line)
{
	struct ft_runtime *runtime = line->kind == FT_HOOK_PYTHON ? &python : &java;

	/* Native hooks have had a dry run of their own, and may have no budget yet. */
	if (line->kind == FT_HOOK_NATIVE)
		return *dry_run();
	if (!strstr(ft_carried("FIXEDTIME_RUNTIMES") ?: "", runtime->name))
		ft_target_refuse(line, "LD_PRELOAD alone cannot place it; use \"fixedtime run\"");
	if (!runtime->first.text) {
		runtime->first = *line;
		runtime->files = ft_carried(runtime->variable);
		if (!runtime->files)
			ft_target_refuse(
				line,
				"%s is not set; use \"fixedtime run\", or for a service run \"fixedtime enable --upgrade\"",
				runtime->variable);
		runtime->modes = modes;
		choose_modes();
	}
	return true;
}

void ft_runtimes_watch(const struct ft_object *object)
{
	if (python.first.text)
		ft_python_watch(&python, object);
	if (java.first.text)
		ft_java_watch(&java, object);
}
