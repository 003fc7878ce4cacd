/* SPDX-License-Identifier: MIT */
/* The process's intervals: those of its policy file, and those made in code. */
#ifndef FT_REGISTRY_H
#define FT_REGISTRY_H

#include <stddef.h>

/* Sets up the clock, the pad and the status page, once. */
int ft_registry_start(void);

/* After the start: makes @loaded the process's policy for good, unless it has one. */
struct ft_policy;
struct ft_tree;
int ft_registry_adopt(struct ft_policy *loaded, const char *path, struct ft_tree *tree);

struct fixed_time_interval *ft_registry_interval(size_t index);

/* Frees the lock if this thread has it, for a jump out of a signal handler. */
void ft_registry_let_go(void);

/* Takes up edits to the policy file. Looks at most once a second. */
void ft_registry_refresh(void);

#endif
