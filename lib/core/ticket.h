/* SPDX-License-Identifier: MIT */
/* What the rest of the core needs of the deferred pad. */
#ifndef FT_TICKET_H
#define FT_TICKET_H

#include <stdint.h>

/* Whether a ticket can honour these settings, which are by enum ft_key. */
int ft_ticket_check(const char *name, const uint64_t *value);

#endif
