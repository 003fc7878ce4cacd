/* SPDX-License-Identifier: MIT */
/*
 * A policy for a server that reads its configuration in a master process, perhaps many
 * times, and forks workers that may lose the right to read it. Private, like private.h.
 */
#ifndef FT_PREFORK_H
#define FT_PREFORK_H

#include <fixedtime.h>
#include <stdbool.h>

struct ft_prefork;

/* In the master, which can hold several. @path is absolute. */
int ft_prefork_read(const char *path, struct ft_prefork **out);
void ft_prefork_free(struct ft_prefork *prefork);

/* In the master: whether a worker will be able to take tickets of this section. */
int ft_prefork_check(const struct ft_prefork *prefork, const char *name);

/*
 * In a worker: makes this the process's policy, and finds a section that was checked.
 * A profile fits per_unit to any lengths that it sees, so it gets none unless the section asks.
 */
int ft_prefork_lookup(struct ft_prefork *prefork, const char *name,
		      struct fixed_time_interval **out, bool *takes_length);

#endif
