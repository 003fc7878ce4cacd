/* SPDX-License-Identifier: MIT */
/* The modelled tests' observer, which fills the sets where two table lines may fall. */
#ifndef OBSERVER_H
#define OBSERVER_H

#include <stdbool.h>

/* Where in their page the table's two lines lie. The observer knows this much. */
#define TABLE_OFFSET(line) (0x540 + 0x500 * (line))

/* Gathers pages to fill the L2's sets, or the L3's. Needs root, to read frame numbers. */
void observer_prepare(bool l3);
void observer_prime(void);
/* Has the plugin report a time for each set: 16 of the L2, or 512 of the L3. */
void observer_probe(void);

#endif
