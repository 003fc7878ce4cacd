/* SPDX-License-Identifier: MIT */
/* The conditions of the exclusive level. Each failure's message is a cause and its mend. */
#ifndef FT_EXCLUSIVE_H
#define FT_EXCLUSIVE_H

#include "link.h"

/* Whether the level is within reach, as far as that shows without changing anything. */
int ft_exclusive_check(struct ft_link *link);

/* For "fixedtime doctor": 0 if the condition of that name holds for the calling thread. */
int ft_probe_exclusive(const char *condition);

/* Pins the thread, and with @exclusive does all else that the level needs. */
int ft_exclusive_enter(struct ft_link *link, bool exclusive);

/* Gives back the core and the priority. Memory stays locked. */
void ft_exclusive_leave(struct ft_link *link);

#endif
