/* SPDX-License-Identifier: MIT */
/* The work of leakage-scope, and its C++ half. */
#ifndef SCOPE_H
#define SCOPE_H

#include <stdint.h>

/* Pure arithmetic, which a compiler is free to move. */
static inline uint64_t churn(uint64_t turns)
{
	uint64_t value = turns;

	while (turns--)
		value = value * value + 1;
	return value;
}

#ifdef __cplusplus
extern "C" {
#endif
uint64_t under_guard(uint64_t turns);
uint64_t through_call(uint64_t turns);
#ifdef __cplusplus
}
#endif

#endif
