/* SPDX-License-Identifier: MIT */
/* Puts the process on its user's cache colours. Each failure's message is a cause and its mend. */
#ifndef FT_COLOUR_H
#define FT_COLOUR_H

#include <fixedtime_colour_abi.h>

#include "link.h"

/* False if colouring is off, or no colour is reserved for anybody. */
bool ft_colour_offered(struct ft_link *link);

/* Whether this user could have colours now. Takes none. */
int ft_colour_check(struct ft_link *link);

/* Moves every private page onto them. Quick if another thread has done so. */
int ft_colour_remap(struct ft_link *link);

/* Maps a region on them. */
int ft_colour_map(struct ft_link *link, size_t size, void **out);

/*
 * For "fixedtime doctor". Caches the @kept pages, reads the @swept ones, and
 * returns the nanoseconds that loading each kept line again then takes in all.
 * With @flush, the kept lines are flushed first. @meanwhile, unless it is NULL, runs
 * after the sweep. Overwrites the kept pages.
 */
uint64_t ft_probe_reload(char *const *kept, size_t kept_count, char *const *swept,
			 size_t swept_count, bool flush, void (*meanwhile)(void));

#endif
