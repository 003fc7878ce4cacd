/* SPDX-License-Identifier: MIT */
/* What runtimes.c shares with the file for each runtime. */
#ifndef FIXEDTIME_RUNTIME_H
#define FIXEDTIME_RUNTIME_H

#include "tree.h"

struct ft_runtime {
	const char *name;
	const char *variable;
	const char *files; /* that variable's value */
	const char *modes;
	struct ft_target first; /* its first hook in the policy, for messages */
};

/* Each does nothing unless @object is such a runtime. */
void ft_python_watch(const struct ft_runtime *runtime, const struct ft_object *object);
void ft_java_watch(const struct ft_runtime *runtime, const struct ft_object *object);

/* They call this as their runtime starts. */
static inline void ft_runtime_starts(const struct ft_runtime *runtime)
{
	if (ft_policy_problem)
		ft_target_refuse(&runtime->first, "%s", ft_policy_problem);
	ft_tree_serve();
	/* What a module starts as a dry run imports it runs for real. */
	if (ft_carried("FIXEDTIME_RUNTIME_CHECK"))
		ft_carry("FIXEDTIME_RUNTIME_CHECK=");
}

#endif
