/* SPDX-License-Identifier: MIT */
/* The ways of the L3 that "fixedtime doctor --partition" has set aside for this user. */
#ifndef FT_RESCTRL_H
#define FT_RESCTRL_H

#include <stdbool.h>

bool ft_resctrl_exists(void);

/* Whether this thread could join. A failure's message is a cause and its mend. */
int ft_resctrl_check(void);

/* Moves this thread there for good, with the threads and processes that it starts later. */
int ft_resctrl_join(void);

#endif
