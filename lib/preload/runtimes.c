// SPDX-License-Identifier: MIT
/* Leaves python: and java: hooks to the code that the launcher has arranged in their runtimes. */
#include "runtimes.h"
#include "tree.h"

#include <string.h>

/* FIXEDTIME_RUNTIMES lists, between commas, the languages whose hooks the launcher arranged. */
bool ft_runtimes_claim(const struct ft_target *line)
{
	const char *arranged = ft_carried("FIXEDTIME_RUNTIMES");

	if (line->kind == FT_HOOK_NATIVE)
		return false;
	if (!arranged || !strstr(arranged, line->kind == FT_HOOK_PYTHON ? "python" : "java"))
		ft_target_refuse(line, "LD_PRELOAD alone cannot place it; use \"fixedtime run\"");
	return true;
}

void ft_runtimes_watch(const struct ft_object *object)
{
	(void)object;
}
