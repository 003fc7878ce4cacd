/* SPDX-License-Identifier: MIT */
/* A model of private L1 and L2 caches over a shared, inclusive L3. */
#ifndef MODEL_H
#define MODEL_H

#include <stdbool.h>
#include <stdint.h>

#define MODEL_CORES 4

/* Uses the line at physical @address, and returns the modelled time in ns. Not thread-safe. */
unsigned int model_access(unsigned int core, uint64_t address, bool code);

#endif
