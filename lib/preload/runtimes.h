/* SPDX-License-Identifier: MIT */
/* python: and java: hooks, which code inside the interpreter or the JVM places. */
#ifndef FIXEDTIME_RUNTIMES_H
#define FIXEDTIME_RUNTIMES_H

#include "target.h"

/* Whether the hook line is a runtime's. Called for each, before any ft_runtimes_watch(). */
bool ft_runtimes_claim(const struct ft_target *line);

/* Call it for each object. */
void ft_runtimes_watch(const struct ft_object *object);

#endif
