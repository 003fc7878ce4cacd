/* SPDX-License-Identifier: MIT */
/* Puts the process on its user's cache colours. Each failure's message is a cause and its mend. */
#ifndef FT_COLOUR_H
#define FT_COLOUR_H

#include <fixedtime_colour_abi.h>

#include "link.h"

/* Whether this user could have colours now, and what they offer. Takes none. */
int ft_colour_query(struct ft_link *link, struct fixedtime_colour_query *query);

/* Moves every private page onto them. Quick if another thread has done so. */
int ft_colour_remap(struct ft_link *link);

#endif
